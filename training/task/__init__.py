"""The general task: any classes and targets, from any ntuple, as a task file describes them."""
