"""What runtimes write about their code: jitdumps and perf maps. It knows nothing of perf.data."""
