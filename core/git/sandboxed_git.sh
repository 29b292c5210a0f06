# What all of the service's git in the sandbox begins with. It runs in a scratch folder, whose fresh .git
# stands in for the agent's, since that one's config could name programs.
# Unless NUL ends each, lists have a path on each line, quoted as git does it.
set -eu
scratch=$PWD

enter() {
    export GIT_DIR="$scratch/.git" GIT_WORK_TREE="$1"
    cd "$1"
}

# enter_as_agent CHECKOUT: with a copy of the agent's index, and its objects to read.
enter_as_agent() {
    enter "$1"
    export GIT_ALTERNATE_OBJECT_DIRECTORIES=.git/objects
    [ -d .git/objects ] || unset GIT_ALTERNATE_OBJECT_DIRECTORIES
    for file in .git/index .git/sharedindex.*; do
        # With its time: git compares it with the files' to spot an edit made in the same instant.
        [ ! -f "$file" ] || cp -p "$file" "$GIT_DIR" || true
    done
}

start_over() {
    rm -f "$GIT_DIR/index"
    git read-tree "$1"
}

# lacking OBJECT_FOLDER REVISION...: the objects of these that the folder can't find.
lacking() {
    folder=$1
    shift
    git rev-list --objects --no-object-names "$@" >"$scratch/objects"
    GIT_OBJECT_DIRECTORY=$folder GIT_ALTERNATE_OBJECT_DIRECTORIES='' git cat-file --batch-check \
        <"$scratch/objects" >"$scratch/found"
    sed -n 's/ missing$//p' "$scratch/found"
}

# list_untracked OPTION...: in the file `others`. Git skips a nested repository unless the index has an entry
# inside it, so each gets one for a missing file. Those are listed in `placeholders`.
list_untracked() {
    : >"$scratch/placeholders"
    for _ in 1 2 3 4 5 6 7 8; do
        git -c core.quotePath=true ls-files --others "$@" >"$scratch/others"
        [ -s "$scratch/others" ] || break
        sed -n 's|/\("\{0,1\}\)$|/.threadsmith-placeholder\1|p' "$scratch/others" >"$scratch/nested"
        [ -s "$scratch/nested" ] || break
        entry=$(printf '100644 %s\t' "$(git hash-object --stdin </dev/null)")
        sed "s|^|$entry|" "$scratch/nested" | git update-index --index-info
        cat "$scratch/nested" >>"$scratch/placeholders"
    done
}

# attributes ROOT NAME...: of the listed paths, whether or not files are there.
attributes() {
    enter "$1"
    shift
    git check-attr -z --stdin "$@" <"$scratch/paths"
}
