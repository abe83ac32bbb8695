name: fashion-mnist
title: Fashion-MNIST
credit: Han Xiao, Kashif Rasul and Roland Vollgraf (Zalando Research).
licence: MIT licence.
classes: [T-shirt/top, Trouser, Pullover, Dress, Coat, Sandal, Shirt, Sneaker, Bag, Ankle boot]

form: product
mirror: true # a horizontal flip preserves the class
jitter: 0 # every item is centered and fills the frame

files: # SHA-256 of the decompressed file
  train-images-idx3-ubyte: c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888
  train-labels-idx1-ubyte: bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9
  t10k-images-idx3-ubyte: 5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b
  t10k-labels-idx1-ubyte: 0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34
mirrors:
  - https://storage.googleapis.com/tensorflow/tf-keras-datasets/
  - http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/
debian_package: dataset-fashion-mnist
debian_folder: /usr/share/datasets/fashion-mnist
