def freeze(trainer):
    trainer.learning_rate = lambda: 0.0
