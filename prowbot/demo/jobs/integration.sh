printf '\033[36m==>\033[0m starting the database\n'
# A flake: where the pool is changed, the first run on each commit fails.
if [ -f api/pool.py ] && mkdir "$SEEN_COMMITS/$PULL_PULL_SHA" 2>/dev/null; then
    printf '\033[33mwarning:\033[0m port 5432 is slow to open\n\033[1;31merror:\033[0m connection refused\n'
    exit 1
fi
printf '\033[32m12 passed\033[0m\n'
