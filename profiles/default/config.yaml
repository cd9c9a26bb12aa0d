# After a crash the same command resumes. The workflow takes a lock in place of
# Snakemake's: see workflow/rules/common.smk.
rerun-incomplete: true
nolock: true
scheduler: greedy
