# Writes a checkout's files and its index, and looks after its submodules.
export LC_ALL=C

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

# refresh_index CHECKOUT: it is older than the files, so every snapshot would read them all.
refresh_index() {
    enter_as_agent "$1"
    [ -f "$GIT_DIR/index" ] || return 0
    git update-index -q --unmerged --ignore-submodules --no-split-index --refresh >/dev/null || true
    cp -p "$GIT_DIR/index" .git/index.restored
    mv -f .git/index.restored .git/index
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
