# usage: zsh complete.zsh DIRECTORY LINE      prints LINE as it is after Tab, typed into a real shell
zmodload zsh/zpty
zpty shell zsh -f -i
zpty -w shell "fpath=(${(q)1} \$fpath); autoload compinit; compinit -u -C -d ./.zcompdump"
zpty -w shell 'show() { print -r "<$BUFFER>" DONE }; zle -N show; bindkey "^T" show; print READY$((1))'
zpty -r shell output '*READY1*'
zpty -w -n shell "$2"$'\t\C-T'
zpty -r shell output '*> DONE*'
print -r -- ${${output##*<}%> DONE*}
zpty -d shell
