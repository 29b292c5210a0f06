# Lists and searches files, and looks up their attributes. The service runs one of these functions in the
# sandbox, in a scratch folder. Its .git stands in for the agent's, whose config could name programs.
set -eu
scratch=$PWD

enter() {
    export GIT_DIR="$scratch/.git" GIT_WORK_TREE="$1"
    cd "$1"
}

# choose PATH: sets the option that skips ignored files. Whoever names an ignored folder wants what is in it.
choose() {
    [ ! -f .git/info/exclude ] || cat .git/info/exclude >>"$GIT_DIR/info/exclude" || true
    exclude=
    if [ "$1" = . ] || ! git check-ignore --quiet --no-index "./$1"; then exclude=--exclude-standard; fi
}

tracked() {
    GIT_INDEX_FILE=$1 git ls-files -z --stage --cached --ignored --exclude-standard >"$scratch/tracked"
}

# index_ignored BASE: fills the index with the files that are tracked although an ignore rule matches them.
index_ignored() {
    [ -n "$exclude" ] && [ -n "$1" ] || return 0
    for part in "$PWD"/.git/sharedindex.*; do [ ! -f "$part" ] || ln -s "$part" "$GIT_DIR/"; done
    if ! { [ -f .git/index ] && tracked "$PWD/.git/index" 2>/dev/null; }; then
        git read-tree --index-output="$scratch/base" "$1"
        tracked "$scratch/base"
    fi
    [ -s "$scratch/tracked" ] || return 0
    git update-index -z --index-info <"$scratch/tracked"
    # This also drops a file whose folder has become a link, through which grep would read.
    git diff-files -z --name-only --diff-filter=D --ignore-submodules >"$scratch/gone"
    git update-index -z --force-remove --stdin <"$scratch/gone"
}

# Git skips a nested repository, unless the index has an entry inside it. So give it one for a missing file.
open_nested_repositories() {
    for _ in 1 2 3 4 5 6 7 8; do
        git -c core.quotePath=true ls-files --others $exclude -- "$1" >"$scratch/others"
        grep -aq '/"\{0,1\}$' "$scratch/others" || break
        entry=$(printf '100644 %s\t' "$(git hash-object --stdin </dev/null)")
        sed -n "s|^\(.*\)/\(\"\{0,1\}\)\$|$entry\1/.threadsmith-placeholder\2|p" "$scratch/others" |
            git update-index --index-info
    done
}

grep_files() {
    [ ! -f "$GIT_DIR/index" ] || git grep -z "$@" || [ $? = 1 ]
    git grep --no-index $exclude -z "$@" || [ $? = 1 ]
}

# list ROOT PATH BASE PATHSPEC...
list() {
    enter "$1"
    choose "$2"
    index_ignored "$3"
    folder=$2
    shift 3
    [ ! -f "$GIT_DIR/index" ] || git ls-files -z -- "$@"
    open_nested_repositories ":(literal)$folder"
    git ls-files -z --others $exclude -- "$@"
}

# search ROOT PATH BASE OPTION PATTERN PATHSPEC...: also leaves the names of files that aren't UTF-8 in `foreign`.
search() {
    enter "$1"
    choose "$2"
    index_ignored "$3"
    option=$4 pattern=$5
    shift 5
    # Text that is marked -diff, as lock files often are, would pass for binary.
    echo '* !diff' >"$GIT_DIR/info/attributes"
    # Git may be built without Perl's patterns.
    if git grep --no-index -qP -e x -- ':(literal).git' 2>/dev/null || [ $? = 1 ]; then
        syntax=-P foreign='[\x00\xf8-\xff]|[\xc0-\xf7](?![\x80-\xbf])|[\x80-\xbf](?<![\x80-\xf7].)'
        case $pattern in *'$'*) pattern="(*ANYCRLF)$pattern" ;; esac
    else
        syntax=-E foreign=$(printf '[\370-\377]|[\300-\367]([^\200-\277]|$)')
    fi
    (export LC_ALL=C && grep_files -la $syntax -e "$foreign" -- "$@") >"$scratch/foreign"
    grep_files -nI --column "$option" $syntax -e "$pattern" -- "$@"
}

# attributes ROOT: of the paths in the file `paths`.
attributes() {
    enter "$1"
    git check-attr -z --stdin working-tree-encoding encoding eol text <"$scratch/paths"
}

"$@"
