"""`retain predict`."""

from pathlib import Path

from retain.commands.shared import inputs_of, print_notes
from retain.core.errors import RetainError
from retain.core.networks import outputs_of
from retain.tables import read_table, write_predictions
from retain.tables.model_file import ModelFile


def run(model: Path, table: Path, output: Path, probabilities: bool) -> None:
    file = ModelFile.load(model)
    schema, objective = file.schema, file.objective
    if probabilities and objective.classes is None:
        raise RetainError(f"--probabilities needs classes, and {model} predicts a value")
    data = read_table(table, schema=schema)
    outputs = outputs_of(file.network, inputs_of(schema, data, file.imported))
    columns = {"prediction": schema.decode(objective.decide(outputs).numpy())}
    if probabilities:
        names = [f"probability_{label}" for label in schema.labels]
        columns |= dict(zip(names, objective.values(outputs).T.numpy(), strict=True))
    write_predictions(output, columns)
    print_notes(schema, data)
    print(f"Wrote {len(outputs):,} predictions to {output}")
