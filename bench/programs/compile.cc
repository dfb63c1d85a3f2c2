// Work for the C++ compiler: standard containers, instantiated for several types. It is never run.
#include <algorithm>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

template <typename Key> struct Index {
    std::map<Key, std::vector<std::string>> ordered;
    std::unordered_map<Key, std::shared_ptr<std::string>> hashed;

    void add(const Key &key, const std::string &text)
    {
        ordered[key].push_back(text);
        hashed[key] = std::make_shared<std::string>(text);
    }

    std::vector<Key> keys(const std::function<bool(const Key &, const Key &)> &before) const
    {
        std::vector<Key> result;
        result.reserve(hashed.size());
        for (const auto &entry : hashed)
            result.push_back(entry.first);
        std::stable_sort(result.begin(), result.end(), before);
        return result;
    }
};

template struct Index<int>;
template struct Index<std::string>;
