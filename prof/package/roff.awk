# What the writers of man pages share. The caller sets name, section, version and summary.

# Text that roff prints as it is, so that a command can be copied from the page.
function escaped(text,    out, i, c) {
    for (i = 1; i <= length(text); i++) {
        c = substr(text, i, 1)
        out = out (c in escapes ? escapes[c] : c)
    }
    return (out ~ /^\./ ? "\\&" : "") out
}

# The same, with what is between backquotes in bold.
function prose(text,    parts, count, out, i) {
    count = split(text, parts, "`")
    for (i = 1; i <= count; i++)
        out = out (i % 2 ? escaped(parts[i]) : "\\fB" escaped(parts[i]) "\\fR")
    return out
}

# Prints a line of a block that keeps its layout, which lasts until end_verbatim.
function verbatim(line) {
    if (!in_verbatim)
        print ".PP\n.RS 4\n.nf"
    in_verbatim = 1
    in_paragraph = 0
    print escaped(line)
}

function end_verbatim() {
    if (in_verbatim)
        print ".fi\n.RE"
    in_verbatim = 0
}

# Prints a line of a paragraph, which lasts until end_block.
function paragraph(roff) {
    end_verbatim()
    if (!in_paragraph)
        print ".PP"
    in_paragraph = 1
    print roff
}

function end_block() {
    end_verbatim()
    in_paragraph = 0
}

function heading(macro, title) {
    end_block()
    print macro "\n" prose(title)
    in_paragraph = 1
}

function item(term, roff) {
    end_block()
    print ".TP\n" term "\n" roff
    in_paragraph = 1
}

BEGIN {
    escapes["\\"] = "\\e"
    escapes["-"] = "\\-"
    escapes["'"] = "\\(aq"
    escapes["`"] = "\\(ga"
    escapes["^"] = "\\(ha"
    escapes["~"] = "\\(ti"
    print ".TH " toupper(name) " " section " \"\" \"tallymalloc " version "\""
    print ".nh\n.ad l\n.SH NAME\n" escaped(name) " \\- " summary
}

END {
    heading(".SH", "SEE ALSO")
    count = split("tally(1) tallymalloc.conf(5) tallymalloc(7) tallymalloc-names(7)", pages, " ")
    for (i = 1; i <= count; i++) {
        if (pages[i] != name "(" section ")")
            print prose("`" pages[i] "`,")
    }
    print "and the pages in \\fI/usr/share/doc/tallymalloc/docs\\fR."
}
