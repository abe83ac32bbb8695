# validate → download → preprocess → train@<model> → evaluate@<model> → draw@<model> → plot
#
# A stage's deps cover all the code that it runs, and no other.
# Files kept in git are listed under `metrics` or `plots`: under `outs`, they disable the run cache.
# Every output that contains images or file names is `push: false`, and is in .gitignore.

stages:
  validate:
    cmd: python stages/validate.py
    deps:
      - requirements.txt
      - stages/validate.py
      - stages/_checkout.py
      - src/thimble/errors.py
      - src/thimble/core
      - src/thimble/dataset.py
      - src/thimble/hardware
      - src/thimble/pipeline
      - src/thimble/data
      - src/thimble/models
      - src/thimble/modeling
      - src/thimble/training
      - src/thimble/project/git.py
      - src/thimble/project/validation.py
    params:
      - params.yaml:
    outs:
      - build/validated

  download:
    cmd: python stages/download.py
    deps:
      - build/validated
      - ${data.source}
      - stages/download.py
      - stages/_checkout.py
      - src/thimble/errors.py
      - src/thimble/core
      - src/thimble/dataset.py
      - src/thimble/pipeline
      - src/thimble/data/config.py
      - src/thimble/data/download
    params:
      - data.source
    outs:
      - build/raw: {push: false}

  preprocess:
    cmd: python stages/preprocess.py
    deps:
      - build/raw
      - ${data.source}
      - corrections.csv
      - requirements.txt
      - stages/preprocess.py
      - stages/_checkout.py
      - src/thimble/errors.py
      - src/thimble/core
      - src/thimble/dataset.py
      - src/thimble/hardware/workers.py
      - src/thimble/pipeline
      - src/thimble/data
    params:
      - data
    outs:
      - build/dataset.safetensors: {push: false}
      - build/samples.csv: {push: false}
      - build/set-aside.csv: {push: false}
    plots:
      - reports/data.json:
          cache: false
          template: templates/bars.json
          title: Images by class and split
          x: images
          y: class

  train:
    foreach: ${models}
    do:
      cmd: python stages/train.py ${key}
      deps:
        - build/dataset.safetensors
        - requirements.txt # so that a library upgrade retrains
        - stages/train.py
        - stages/_checkout.py
        - src/thimble/errors.py
        - src/thimble/core
        - src/thimble/dataset.py
        - src/thimble/hardware
        - src/thimble/pipeline
        - src/thimble/models/architecture.py
        - src/thimble/models/${item.kind}.py
        - src/thimble/modeling
        - src/thimble/model.py
        - src/thimble/training
      params:
        - seed
        - hardware
        - models.${key}
      outs:
        - models/${key}.safetensors
      plots:
        - reports/history/${key}.csv:
            cache: false
            template: linear
            title: "${key}: validation loss"
            x: epoch
            y: val_loss

  evaluate:
    foreach: ${models}
    do:
      cmd: python stages/evaluate.py ${key}
      deps:
        - models/${key}.safetensors
        - build/dataset.safetensors
        - build/samples.csv
        - requirements.txt
        - stages/evaluate.py
        - stages/_checkout.py
        - src/thimble/errors.py
        - src/thimble/core
        - src/thimble/dataset.py
        - src/thimble/hardware
        - src/thimble/pipeline
        - src/thimble/models/architecture.py
        - src/thimble/models/${item.kind}.py
        - src/thimble/modeling
        - src/thimble/model.py
        - src/thimble/evaluation
      params:
        - hardware
      metrics:
        - reports/metrics/${key}.json:
            cache: false
      plots:
        - reports/confusion/${key}.json:
            cache: false
            template: templates/confusion.json
            title: "${key}: confusion matrix"
            x: predicted
            y: actual
        - reports/classes/${key}.json:
            cache: false
            template: templates/bars.json
            title: "${key}: test recall by class"
            x: recall
            y: class
        - reports/predictions/${key}.json:
            cache: false
            template: linear
            title: "${key}: reliability"
            x: confidence
            y: accuracy

  draw:
    foreach: ${models}
    do:
      cmd: python stages/plot.py ${key}
      deps:
        - build/dataset.safetensors
        - build/samples.csv
        - reports/data.json
        - reports/history/${key}.csv
        - reports/metrics/${key}.json
        - reports/classes/${key}.json
        - reports/confusion/${key}.json
        - reports/predictions/${key}.json
        - requirements.txt
        - stages/plot.py
        - stages/_checkout.py
        - src/thimble/errors.py
        - src/thimble/core
        - src/thimble/dataset.py
        - src/thimble/hardware/workers.py
        - src/thimble/pipeline
        - src/thimble/evaluation
        - src/thimble/report
      outs:
        - reports/mistakes/${key}.csv: {push: false}
        - reports/figures/predictions-${key}.png: {push: false}
        - reports/figures/mistakes-${key}.png: {push: false}
      plots:
        - reports/figures/confusion-${key}.png: {cache: false}

  plot:
    cmd: python stages/plot.py
    deps:
      - build/dataset.safetensors
      - build/samples.csv
      - reports/data.json
      - reports/history
      - reports/metrics
      - reports/classes
      - reports/confusion
      - reports/predictions
      - reports/mistakes
      - requirements.txt
      - stages/plot.py
      - stages/_checkout.py
      - src/thimble/errors.py
      - src/thimble/core
      - src/thimble/dataset.py
      - src/thimble/hardware/workers.py
      - src/thimble/pipeline
      - src/thimble/evaluation
      - src/thimble/report
    params:
      - models
    outs: # file by file, since DVC deletes an output directory with any user files in it
      - reports/report.html: {push: false}
      - reports/figures/samples.png: {push: false}
    plots:
      - reports/figures/loss.png: {cache: false}
      - reports/figures/accuracy.png: {cache: false}
      - reports/figures/class-accuracy.png: {cache: false}
      - reports/figures/reliability.png: {cache: false}
      - reports/curves.csv:
          cache: false
          template: templates/curves.json
          title: Loss
          x: epoch
          y: loss

plots:
  - Accuracy:
      template: templates/curves.json
      x: epoch
      y:
        reports/curves.csv: accuracy
