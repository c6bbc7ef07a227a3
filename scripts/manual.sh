#!/bin/sh
# Prints the manual page, generated from the CLI's help text: manual.sh PATH/TO/nnparity
set -eu

program=$1
version=$("$program" --version)
overview=$("$program" --help)

# Converts the help text of one command to roff.
convert_to_roff() {
    sed 's/\\/\\e/g; s/-/\\-/g' | awk '
        function set_example_mode(enabled) {
            if (enabled != in_example) print enabled ? ".IP\n.EX" : ".EE\n.PP"
            in_example = enabled
        }
        function print_option(line,    names, value) {
            match(line, /\\-\\-[^ ]+ /)
            names = substr(line, 1, RSTART + RLENGTH - 2)
            line = substr(line, RSTART + RLENGTH)
            value = line
            sub(/^ +/, "", names)
            sub(/ .*/, "", value)
            sub(/^[^ ]* +/, "", line)
            print ".TP\n\\fB" names "\\fR" (value == "" ? "" : " \\fI" value "\\fR") "\n\\&" line
        }
        { gsub(/\047/, "\\(aq"); gsub(/`/, "") }
        /^$/ { set_example_mode(0); next }
        sub(/^Usage: /, "") { print "\\fB" $0 "\\fR\n.PP"; next }
        /^Examples:$/ { print ".PP\nExamples:"; past_options = 1; next }
        /^  / && !past_options { print_option($0); next }
        { set_example_mode(sub(/^  /, "")); print "\\&" $0 }
        END { if (in_example) print ".EE" }'
}

cat <<END
.TH NNPARITY 1 $(date -u -d "@${SOURCE_DATE_EPOCH:-$(date +%s)}" +%F) "$version" "User Commands"
.nr HY 0
.nh
.ad l
.SH NAME
nnparity \- find the layer at which a converted ONNX model diverges
.SH SYNOPSIS
.B nnparity
.IR "COMMAND MODEL " [ OPTION ...]
.br
.B nnparity
.RI [ COMMAND ]
.B \-\-help
.br
.B nnparity \-\-version
.SH DESCRIPTION
$(echo "$overview" | head -n 1)
It proves the cause by replaying the fault, and rewrites the model around it.
.PP
Reports go to standard output, and warnings and errors to standard error.
Files are written atomically, and never overwrite a file that the command reads.
.SH COMMANDS
END

for name in $(echo "$overview" | sed -n '/^Examples:/q; s/^  \([a-z][a-z-]*\) .*/\1/p'); do
    help=$("$program" "$name" --help)
    echo ".SS $name"
    printf '%s\n' "$help" | convert_to_roff
done

cat <<'END'
.SH ENVIRONMENT
.TP
.B NO_COLOR
Disables color.
.TP
.B PATH
The directories in which the program of \fB\-\-runner\fR is searched.
.TP
.B TERM
If it is "dumb", there is no color and no progress bar.
.TP
.B NNPARITY_RUNNER_PYTHON
The Python of a named runner, unless \fB\-\-runner\-python\fR is given.
.TP
.B TMPDIR
The directory for the temporary files of \fB\-\-runner\fR.
.SH EXIT STATUS
.TP
.B 0
Success.
.TP
.B 1
A divergence, or a blocking finding.
.TP
.B 2
An error prevented the command from completing.
.SH SEE ALSO
The pages under docs/ in the source of libnnparity.
END
