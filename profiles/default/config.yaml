# After a crash the same command resumes. The workflow holds a lock of its own, which the
# system releases when a run dies; Snakemake's would have to be removed by hand.
rerun-incomplete: true
nolock: true
scheduler: greedy
