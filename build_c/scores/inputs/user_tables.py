from build_c.scores.inputs.model_table import Answers as Answers
