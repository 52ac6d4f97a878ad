function __git_comet_choices
    set -l words (commandline -opc)
    set -l start (contains -i -- comet $words; or echo 1)
    set -e words[1..$start]
    set -l typed (commandline -ct)
    git-comet complete -- $words "$typed"
end
complete -c git-comet -f -a '(__git_comet_choices)'
complete -c git -n '__fish_seen_subcommand_from comet' -f -a '(__git_comet_choices)'
