name: digits
title: scikit-learn's digits
credit: E. Alpaydin and C. Kaynak, from the UCI Machine Learning Repository.
licence: CC BY 4.0.
classes: ["0", "1", "2", "3", "4", "5", "6", "7", "8", "9"]

form: ink-tight
mirror: false # a horizontal flip changes a digit
jitter: 0 # one pixel is an eighth of the image
label_column: last
pixel_max: 16

files: # SHA-256 of the decompressed file
  digits.csv: 6ebb3d2fee246a4e99363262ddf8a00a3c41bee6014c373ed9d9216ba7f651b8
python_package: sklearn/datasets/data
