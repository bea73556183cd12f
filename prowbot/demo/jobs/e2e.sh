for step in 'build the image' 'start a cluster' 'install widget' 'create 100 widgets' 'list them' 'restart a replica' \
    'upgrade from 2.2' 'roll back' 'delete the widgets' 'stop the cluster'; do
    printf '\033[36m==>\033[0m %s\n' "$step"
    sleep 3
    printf '    \033[32mok\033[0m\n'
done
