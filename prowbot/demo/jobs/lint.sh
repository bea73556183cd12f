if grep -qs '^import pdb' api/client.py; then
    printf '\033[1mapi/client.py\033[0m:1:1: \033[1;31mT100\033[0m a debugger is imported\nFound 1 error.\n'
    exit 1
fi
printf '\033[32mAll checks passed.\033[0m\n'
