# Every git command that reads or writes a work tree. The service runs one of these functions in the
# sandbox, in a scratch folder whose fresh .git stands in for the checkout's own, which is the agent's.
# Lists of paths have one on each line, quoted as git does it.
set -eu
scratch=$PWD
tries=200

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

# pack REVISION...: what the session's store lacks.
pack() {
    lacking "$STORE" "$@" >"$scratch/new"
    git pack-objects -q --window=0 --stdout <"$scratch/new" >"$scratch/pack"
}

# Git skips a nested repository, unless the index has an entry inside it. So give it one for a missing file.
list_new_files() {
    : >"$scratch/placeholders"
    for _ in 1 2 3 4 5 6 7 8; do
        git ls-files --others --exclude-standard >"$scratch/others"
        [ -s "$scratch/others" ] || break
        sed -n 's|/\("\{0,1\}\)$|/.threadsmith-placeholder\1|p' "$scratch/others" >"$scratch/nested"
        [ -s "$scratch/nested" ] || break
        entry=$(printf '100644 %s\t' "$(git hash-object --stdin </dev/null)")
        sed "s|^|$entry|" "$scratch/nested" | git update-index --index-info
        cat "$scratch/nested" >>"$scratch/placeholders"
    done
    [ ! -s "$scratch/placeholders" ] || git update-index --force-remove --stdin <"$scratch/placeholders"
}

# add LIST: leaves a note if it wasn't plain sailing. Unlike `git add`, update-index runs no `status` in a
# submodule, with the filters configured there.
add() {
    git update-index --add --remove --replace --stdin <"$1" 2>"$scratch/trouble" || add_around_failures "$1"
}

# Some failures end the whole command, so halve the list until they stand alone. 1 means that it went on.
add_around_failures() {
    git --literal-pathspecs add --force --ignore-errors --pathspec-from-file="$1" 2>/dev/null && return
    [ $? != 1 ] && tries=$((tries - 1)) && half=$(($(wc -l <"$1") / 2)) || return 0
    [ "$half" -gt 0 ] && [ "$tries" -gt 0 ] || return 0
    head -n "$half" "$1" >"$1a"
    tail -n "+$((half + 1))" "$1" >"$1b"
    add_around_failures "$1a"
    add_around_failures "$1b"
}

# stage: as `git add --all`. Fails if the index is no use.
stage() {
    [ -f "$GIT_DIR/index" ] && git diff-files --ignore-submodules >"$scratch/differences" || return
    : >"$scratch/changed"
    if [ -s "$scratch/differences" ]; then
        # A file that became a nested repository shows as new only once it has left the index.
        gone='^:[0-7]* (160000 .{81,129} T|[0-7]* .{81,129} D)	'
        sed -En "s/$gone//p" "$scratch/differences" | git update-index --force-remove --stdin
        sed -E "/$gone/d; s/^[^	]*	//" "$scratch/differences" >"$scratch/changed"
    fi
    if [ -f .gitmodules ] || [ -n "$HAS_SUBMODULES" ]; then
        git ls-files --stage | sed -n 's/^160000 [^	]*	//p' | git update-index --remove --stdin || true
    fi
    list_new_files
    [ ! -s "$scratch/others" ] || cat "$scratch/others" >>"$scratch/changed"
    [ ! -s "$scratch/changed" ] || add "$scratch/changed"
    git write-tree >"$scratch/tree"
}

# The files that someone named in $scratch/watched, and that git ignores.
list_ignored() {
    [ ! -s "$scratch/watched" ] || git check-ignore -z --stdin <"$scratch/watched" >"$scratch/ignored" || true
}

# snapshot CHECKOUT HEAD_TREE LAST_TREE: leaves the tree, a pack of new objects, and lists of what is left out.
snapshot() {
    enter_as_agent "$1"
    [ -n "$2" ] && stage || { start_over "$3" && : >"$scratch/no-index" && stage; }
    read -r tree <"$scratch/tree"
    if [ "$tree" != "${2:-$3}" ]; then
        git diff-index --cached -z --name-only "${2:-$3}" | git check-attr -z --stdin filter >"$scratch/filters"
        pack "$tree" "^${2:-$3}"
    fi
    if [ -s "$scratch/trouble" ]; then
        git ls-files -z --modified --others --exclude-standard >"$scratch/unadded"
    fi
    list_ignored
}

# try_adding CHECKOUT: leaves the same lists, about the watched files alone.
try_adding() {
    enter_as_agent "$1"
    list_ignored
    git check-attr -z --stdin filter <"$scratch/watched" >"$scratch/filters"
    export GIT_INDEX_FILE="$scratch/index"
    xargs -0 git --literal-pathspecs add --force --ignore-errors -- <"$scratch/watched" 2>/dev/null ||
        xargs -0 -n 1 git --literal-pathspecs add --force -- <"$scratch/watched" 2>/dev/null || true
    git ls-files -z >"$scratch/added"
}

# pack_commits CHECKOUT COMMIT...: $scratch/known has those that the store has, each after a ^.
pack_commits() {
    enter_as_agent "$1"
    shift
    pack --ignore-missing --stdin "$@" <"$scratch/known"
}

# attributes CHECKOUT NAME...: of the watched paths, whether or not files are there.
attributes() {
    enter "$1"
    shift
    git check-attr -z --stdin "$@" <"$scratch/watched"
}

# What `git add --all` can't tell from the files: submodules' commits, and which ignored files are tracked.
unseen_entries() {
    git ls-files --stage --cached --ignored --exclude-standard
    git ls-files --stage | sed -n '/^160000/p'
}

# unstage TREE: the index has the files. Afterwards it has TREE, and they show as changes to that.
unstage() {
    unseen_entries >"$scratch/unseen"
    git read-tree --reset "$1"
    unseen_entries >"$scratch/stale"
    sed 's/^[0-7]*/0/' "$scratch/stale" | cat - "$scratch/unseen" | git update-index --index-info
}

# lend TREE STAGED COMMITS BASE: to the .git here, which is to read only the mirror and its own objects.
lend() {
    lacking "$UPSTREAM" "$1" "$2" $3 "^$4" "^$4^{tree}" >"$scratch/new"
    [ -s "$scratch/new" ] || return 0
    git pack-objects -q --window=0 --stdout <"$scratch/new" >"$scratch/pack"
    GIT_OBJECT_DIRECTORY=.git/objects git index-pack --stdin <"$scratch/pack" >/dev/null
}

# fill TREE STAGED COMMITS BASE
fill() {
    git read-tree --reset -u "$1"
    [ "$1 $3" != "$4 $4" ] || return 0
    # The lists would be taken for files of the project.
    scratch=$(mktemp -d "$scratch/.git/lists-XXXXXX")
    unstage "$2"
    lend "$@"
    rm -r "$scratch"
}

# refill TREE ...: over the files of another commit. New attributes can change a file whose blob is the same.
refill() {
    git diff-index --cached --quiet "$1" -- ':(glob)**/.gitattributes' ||
        git read-tree --reset -u "$(git hash-object -t tree /dev/null)"
    fill "$@"
}

# refresh: after the files were cloned. Otherwise git would take them all for changed, and write them anew.
refresh() {
    git update-index -q --refresh >/dev/null || true
}

# restore CHECKOUT OLD NEW STAGED COMMITS BASE [ends]: touches only the files in which OLD and NEW differ.
restore() {
    enter_as_agent "$1"
    [ ! -d .git/objects ] || lend "$3" "$4" "$5" "$6"
    git read-tree --reset "$2" || start_over "$2"
    git read-tree --reset -u "$2" "$3"
    [ -d .git/objects ] || return 0
    unstage "$4"
    cp -p "$GIT_DIR/index" .git/index.restored
    mv -f .git/index.restored .git/index
    [ -z "${7-}" ] || (cd .git && rm -rf MERGE_* AUTO_MERGE CHERRY_PICK_HEAD REVERT_HEAD rebase-* sequencer)
}

# enter_module ROOT PATH OBJECTS COMMIT: a submodule is a plain folder, with no .git of its own.
enter_module() {
    root=$(cd "$1" && pwd -P)
    [ "$(cd "$root/$2" && pwd -P)" = "$root/$2" ] || { echo "$2 is not a folder" >&2 && exit 1; }
    enter "$root/$2"
    export GIT_ALTERNATE_OBJECT_DIRECTORIES="$3" GIT_INDEX_FILE="$GIT_DIR/module-index"
    rm -f "$GIT_INDEX_FILE"
    : >"$GIT_DIR/info/exclude"
    git read-tree "$4"
    git update-index -q --ignore-submodules --refresh >/dev/null || true
}

# fill_module ROOT PATH OBJECTS COMMIT --exclude=PATTERN...
fill_module() {
    enter_module "$@"
    git read-tree --reset -u "$4"
    shift 4
    git clean -qfd "$@"
}

# module_edits ROOT PATH OBJECTS COMMIT
module_edits() {
    enter_module "$@"
    git diff-files -z --name-only --ignore-submodules
    git ls-files -z --others --exclude-standard
}

"$@"
