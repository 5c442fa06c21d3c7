"""Where the procedure `predictor` was first offered. It now lives in eddl.studies."""

from eddl.sweep.procedure import build_procedure

_new = build_procedure("predictor", {})
programs, seconds, perform, rows = _new.programs, _new.seconds, _new.perform, _new.rows
