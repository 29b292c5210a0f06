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
    entry=$(printf '100644 %s\t' "$(git hash-object --stdin </dev/null)")
    for _ in 1 2 3 4 5 6 7 8; do
        git -c core.quotePath=true ls-files --others --full-name "$@" |
            sed -n "s|^\(.*\)/\(\"\{0,1\}\)\$|$entry\1/.threadsmith-placeholder\2|p" >"$scratch/nested"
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
    git read-tree --reset "$2"
}

# snapshot CHECKOUT BASE: prints the tree, and leaves its new objects in a pack.
snapshot() {
    enter "$1"
    git read-tree --reset "$2" || { rm -f "$GIT_DIR/index" && git read-tree "$2"; }
    # Left alone, `add` would run `status` in each submodule, with the filters configured there.
    submodules | git update-index --remove --stdin || true
    submodules | git update-index --assume-unchanged --stdin
    # A file that became a nested repository shows as untracked only once it has left the index.
    git diff-files -z --name-only --diff-filter=DT --ignore-submodules | git update-index -z --force-remove --stdin
    open_nested_repositories --exclude-standard
    # 1 means that some files were unreadable and the others were added.
    git -c core.safecrlf=false add --all --ignore-errors || [ $? = 1 ]
    tree=$(git write-tree)
    printf '%s\n^%s^{tree}\n' "$tree" "$2" | git pack-objects -q --revs --local --window=0 --stdout >"$scratch/pack"
    echo "$tree"
}

# restore CHECKOUT TREE: the index must be that of a fresh snapshot, so that it knows what to remove.
restore() {
    enter "$1"
    git read-tree --reset -u "$2"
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
