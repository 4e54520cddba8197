# usage: bash complete.bash SCRIPT LINE      prints what Tab offers at the end of LINE, one a line
# shellcheck shell=bash disable=SC1090,SC1091
source /usr/share/bash-completion/bash_completion
source "$1"
COMP_LINE=$2
COMP_POINT=${#COMP_LINE}
read -ra COMP_WORDS <<<"${COMP_LINE//=/ = }"
[[ $COMP_LINE == *' ' ]] && COMP_WORDS+=('')
COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
_gyre gyre
printf '%s\n' "${COMPREPLY[@]}"
