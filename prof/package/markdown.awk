# Turns a page of docs/ into a man page. A table becomes a list, which fits any width. Needs
# roff.awk.

# A link leaves its text, and emphasis goes.
function inline(text,    link) {
    while (match(text, /\[[^]]*\]\([^)]*\)/)) {
        link = substr(text, RSTART + 1, RLENGTH - 1)
        sub(/\]\(.*/, "", link)
        text = substr(text, 1, RSTART - 1) link substr(text, RSTART + RLENGTH)
    }
    gsub(/\*\*/, "", text)
    return prose(text)
}

# The first cell is the term and the last is its text. Those between get their column's title.
function table_row(    cells, count, text, i) {
    count = split(substr($0, 3, length($0) - 4), cells, / \| /)
    if (!(1 in titles)) {
        for (i = 1; i <= count; i++)
            titles[i] = cells[i]
        return
    }
    text = inline(cells[count])
    for (i = 2; i < count; i++) {
        if (cells[i] != "")
            text = text "\n.br\n" inline(titles[i] ": " cells[i])
    }
    item(inline(cells[1]), text)
}

/^```/ {
    end_block()
    fenced = !fenced
    next
}
fenced {
    verbatim($0)
    next
}
/^\|---/ || /^<!--/ { next }
/^\| / {
    table_row()
    next
}
{ split("", titles) }
/^#+ / {
    heading($1 == "###" ? ".SS" : ".SH",
            $1 == "#" ? "DESCRIPTION" : $1 == "##" ? toupper(substr($0, 4)) : substr($0, 5))
    next
}
/^$/ {
    end_block()
    next
}
/^    / {
    verbatim(substr($0, 5))
    next
}
/^(-|[0-9]+\.) / {
    print ".IP " ($1 == "-" ? "\\(bu" : $1) " 3"
    in_paragraph = 1
    sub(/^[^ ]+/, "")
}
{
    sub(/^ +/, "")
    paragraph(inline($0))
}
