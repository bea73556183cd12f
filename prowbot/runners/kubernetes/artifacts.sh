# Waits to be stopped, which happens when the job's containers have ended, then prints the files in the folder $1.
set -u
cd "$1" || exit

print='for file; do
    printf "file %s\n" "$(printf %s "${file#./}" | base64 | tr -d "\n")"
    gzip -c <"$file" | base64
    echo "end of file"
done'

hand_back() {
    echo "first line"
    find . -type f -size +65536k -exec echo "too large" ';'
    # A node keeps only the end of a long log, so test results go last.
    find . -type f -size -65537k ! -name '*.xml' -exec sh -c "$print" print {} +
    find . -type f -size -65537k -name '*.xml' -exec sh -c "$print" print {} +
    echo "last line"
    exit 0
}

trap hand_back TERM
echo "waiting for the job"
while :; do
    sleep 1 &
    wait $!
done
