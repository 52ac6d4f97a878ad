# Zsh's Git completion calls _git-comet for `git comet`, with the words from `comet` on.
_git-comet() {
    local -a choices
    choices=(${(f)"$(git-comet complete -- "${(@)words[2,CURRENT]}")"})
    (( $#choices )) && compadd -a choices || _files
}
compdef _git-comet git-comet
