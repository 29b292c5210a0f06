# Stages a checkout's files as its own git would. Nothing here writes to the checkout.
export LC_ALL=C
tries=200

# pack REVISION...: what the session's store lacks.
pack() {
    lacking "$STORE" "$@" >"$scratch/new"
    git pack-objects -q --window=0 --stdout <"$scratch/new" >"$scratch/pack"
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
    if [ -f .gitmodules ] || [ "$submodules" != 0 ]; then
        git ls-files --stage | sed -n 's/^160000 [^	]*	//p' | git update-index --remove --stdin || true
    fi
    list_untracked --exclude-standard
    [ ! -s "$scratch/placeholders" ] || git update-index --force-remove --stdin <"$scratch/placeholders"
    [ ! -s "$scratch/others" ] || cat "$scratch/others" >>"$scratch/changed"
    [ ! -s "$scratch/changed" ] || add "$scratch/changed"
    git write-tree >"$scratch/tree"
}

# The files that someone named in $scratch/paths, and that git ignores.
list_ignored() {
    [ ! -s "$scratch/paths" ] || git check-ignore -z --stdin <"$scratch/paths" >"$scratch/ignored" || true
}

# snapshot CHECKOUT HEAD_TREE LAST_TREE SUBMODULES: leaves the tree, a pack, and lists of what is left out.
snapshot() {
    submodules=$4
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

# try_adding CHECKOUT: leaves the same lists, about the listed files alone.
try_adding() {
    enter_as_agent "$1"
    list_ignored
    git check-attr -z --stdin filter <"$scratch/paths" >"$scratch/filters"
    export GIT_INDEX_FILE="$scratch/index"
    xargs -0 git --literal-pathspecs add --force --ignore-errors -- <"$scratch/paths" 2>/dev/null ||
        xargs -0 -n 1 git --literal-pathspecs add --force -- <"$scratch/paths" 2>/dev/null || true
    git ls-files -z >"$scratch/added"
}

# pack_commits CHECKOUT COMMIT...: $scratch/known has those that the store has, each after a ^.
pack_commits() {
    enter_as_agent "$1"
    shift
    pack --ignore-missing --stdin "$@" <"$scratch/known"
}
