# A linear SVM with a squared hinge loss
name: svm
svm_lambda: 0.1
bias: true
# The penalty is already part of the loss.
default_weight_decay: 0.0
