# Git's own completion calls _git_comet for `git comet`.
_git_comet() {
    local first=1 IFS=$'\n'
    if [ "${COMP_WORDS[0]##*/}" != git-comet ]; then
        while [ "$first" -lt "$COMP_CWORD" ] && [ "${COMP_WORDS[first - 1]}" != comet ]; do
            first=$((first + 1))
        done
    fi
    COMPREPLY=($(git-comet complete -- "${COMP_WORDS[@]:first:COMP_CWORD-first}" "${COMP_WORDS[COMP_CWORD]}" |
        while read -r word; do printf '%q \n' "$word"; done))
}
complete -o default -o nospace -F _git_comet git-comet
