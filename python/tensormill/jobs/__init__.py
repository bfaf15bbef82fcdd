"""Starting the tasks of a cluster: on this host, on several, or in Kubernetes."""
