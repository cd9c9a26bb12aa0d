# A job runs one module of multimix.pipeline.steps. Its `call` names the module and holds its settings
# and a hash of the code that it imports, so a change to either reruns it and nothing else.
STEP = "{params.call} --threads {threads} --input {input:q} --output {output:q} 2>&1 | tee {log:q}"
ENVIRONMENT = str(Path(workflow.basedir, "environment.yml"))


wildcard_constraints:
    dataset="[A-Za-z0-9_-]+",
    share=r"\d+",
    rate=r"\d+(_\d+)?",
    protocol="simulated|observed",


onstart:
    plan.lock()
