# Git's filter for LFS files, in place of git-lfs: lfs.sh clean|smudge FOLDER
# Content that the folder holds and its pointer stand for each other. Anything else passes unchanged.
set -eu
input=$(mktemp)
trap 'rm -f "$input"' EXIT
cat >"$input"
size=$(($(wc -c <"$input")))
oid=

if [ "$1" = clean ]; then
    oid=$({ sha256sum 2>/dev/null || shasum -a 256; } <"$input" | cut -c 1-64)
elif [ "$size" -lt 1024 ]; then
    oid=$(sed -n 's/^oid sha256:\([0-9a-f]\{64\}\)$/\1/p' "$input")
fi

rest=${oid#??}
content=$2/objects/${oid%"$rest"}/${rest%"${rest#??}"}/$oid
if [ ! -f "$content" ]; then
    cat "$input"
elif [ "$1" = clean ]; then
    printf 'version https://git-lfs.github.com/spec/v1\noid sha256:%s\nsize %s\n' "$oid" "$size"
else
    cat "$content"
fi
