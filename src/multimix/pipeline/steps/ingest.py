from multimix.data.dataset import Dataset
from multimix.files.writing import write_json
from multimix.pipeline.steps import Job, dump


def run(job: Job) -> None:
    dataset = Dataset.load(job.settings)
    dump(dataset, job.outputs[0])
    columns = dataset.columns.to_dict("records")
    write_json(
        {"rows": len(dataset.frame), "columns": columns, "notes": dataset.notes}, job.outputs[1]
    )
