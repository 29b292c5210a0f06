# Every git command that reads or writes a work tree. The service runs one of these functions in the
# sandbox, in a scratch folder whose fresh .git stands in for the checkout's own, which is the agent's.
set -eu
scratch=$PWD

enter() {
    export GIT_DIR="$scratch/.git" GIT_WORK_TREE="$1"
    cd "$1"
}

# Git skips a nested repository, unless the index has an entry inside it. So give it one for a missing file.
open_nested_repositories() {
    for _ in 1 2 3 4 5 6 7 8; do
        git -c core.quotePath=true ls-files --others --full-name "$@" >"$scratch/others"
        [ -s "$scratch/others" ] || break
        entry=$(printf '100644 %s\t' "$(git hash-object --stdin </dev/null)")
        sed -n "s|^\(.*\)/\(\"\{0,1\}\)\$|$entry\1/.threadsmith-placeholder\2|p" "$scratch/others" >"$scratch/nested"
        [ -s "$scratch/nested" ] || break
        git update-index --index-info <"$scratch/nested"
    done
}

submodules() {
    git ls-files --stage | grep -a '^160000' | cut -f 2
}

# Whoever names an ignored folder wants to see what is in it.
exclusion() {
    if [ "$1" = . ] || ! git check-ignore --quiet --no-index "./$1"; then echo --exclude-standard; fi
}

# fill TREE BASE
fill() {
    git read-tree --reset -u "$1"
    [ "$1" = "$2" ] || git read-tree --reset "$2"
}

# refill TREE BASE: over the files of another commit. New attributes can change a file whose blob is the same.
refill() {
    git diff-index --cached --quiet "$1" -- ':(glob)**/.gitattributes' ||
        git read-tree --reset -u "$(git hash-object -t tree /dev/null)"
    fill "$@"
}

# refresh: after the files were cloned. Otherwise git would take them all for changed, and write them anew.
refresh() {
    git update-index -q --refresh >/dev/null || true
}

# snapshot CHECKOUT BASE_TREE NUMBER_OF_SUBMODULES: prints the tree, and leaves any new objects in a pack.
snapshot() {
    enter "$1"
    git read-tree --reset "$2" || { rm -f "$GIT_DIR/index" && git read-tree "$2"; }
    # Left alone, `add` would run `status` in each submodule, with the filters configured there.
    if [ "$3" != 0 ]; then
        submodules | git update-index --remove --stdin || true
        submodules | git update-index --assume-unchanged --stdin
    fi
    # A file that became a nested repository shows as untracked only once it has left the index.
    git diff-files -z --name-only --diff-filter=DT --ignore-submodules >"$scratch/gone" || true
    [ ! -s "$scratch/gone" ] || git update-index -z --force-remove --stdin <"$scratch/gone"
    open_nested_repositories --exclude-standard
    # 1 means that some files were unreadable and the others were added.
    git -c core.safecrlf=false add --all --ignore-errors || [ $? = 1 ]
    tree=$(git write-tree)
    [ "$tree" = "$2" ] ||
        printf '%s\n^%s\n' "$tree" "$2" | git pack-objects -q --revs --local --window=0 --stdout >"$scratch/pack"
    echo "$tree"
}

# restore CHECKOUT TREE: the index must be that of a fresh snapshot, so that it knows what to remove.
restore() {
    enter "$1"
    git read-tree --reset -u "$2"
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

# lfs_rule CHECKOUT PATH: prints something if the path is for LFS, whether or not a file is there.
lfs_rule() {
    enter "$1"
    case $(git check-attr filter -- "$2") in *": filter: lfs") printf 'lfs\0' ;; esac
}

# lfs_edits CHECKOUT TREE: the LFS files that the tree holds as content and not as a pointer.
lfs_edits() {
    enter "$1"
    git read-tree "$2"
    git grep --cached -zL -e '^oid sha256:' -- ':(attr:filter=lfs)' || [ $? = 1 ]
}

# list ROOT FOLDER PATHSPEC...
list() {
    enter "$1"
    exclude=$(exclusion "$2")
    cd "./$2"
    shift 2
    open_nested_repositories $exclude
    git ls-files -z --others --full-name $exclude -- "$@"
}

# search ROOT PATH PATTERN
search() {
    enter "$1"
    # Git may be built without Perl's patterns.
    syntax=-P
    git grep --no-index -qP -e x -- ':(literal).git' 2>/dev/null || [ $? = 1 ] || syntax=-E
    git grep --no-index $(exclusion "$2") -znI $syntax -e "$3" -- ":(literal)$2" || [ $? = 1 ]
}

"$@"
