"""Work for the Python interpreter: it builds, serialises, parses and indexes records."""

import json
import random


def main() -> None:
    generator = random.Random(0)
    for _ in range(4):
        records = [{"id": number, "name": f"user{generator.random()}",
                    "tags": [f"tag{number % divisor}" for divisor in range(2, 2 + number % 9)]}
                   for number in range(25000)]
        by_tag: dict[str, list[str]] = {}
        for record in json.loads(json.dumps(records)):
            for tag in record["tags"]:
                by_tag.setdefault(tag, []).append(record["name"].upper())
        print(sum(len(",".join(sorted(names))) for names in by_tag.values()))


if __name__ == "__main__":
    main()
