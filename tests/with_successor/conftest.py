# Importing pyclesperanto changes the process for good, so these run only when named, as
# scripts/test_successor.sh does.
collect_ignore_glob = ["test_*.py"]
