# Turns `tally help`, followed by the help of each command, into a man page. Needs roff.awk.

NR == 1 {
    heading(".SH", "SYNOPSIS")
    print "\\fBtally\\fR COMMAND [ARGUMENTS]"
    heading(".SH", "DESCRIPTION")
}
/^Usage: tally COMMAND/ { next }
/^Usage: tally / {
    if (!commands++)
        heading(".SH", "COMMANDS")
    heading(".SS", substr($0, length("Usage: ") + 1))
    list = ""
    next
}
/^$/ {
    end_block()
    list = ""
    next
}
/^(Commands|Options):$/ {
    list = $0
    next
}
# Two spaces part a term from its text. After a long term, the text has a line of its own.
list {
    sub(/^ +/, "")
    if (long_term)
        $0 = long_term "  " $0
    long_term = match($0, /  +/) ? "" : $0
    if (!long_term)
        item("\\fB" escaped(substr($0, 1, RSTART - 1)) "\\fR", prose(substr($0, RSTART + RLENGTH)))
    next
}
/^  / {
    verbatim(substr($0, 3))
    next
}
{ paragraph(prose($0)) }
