# The Python that builds the test models and runs the peer. conda-forge's PyTorch comes without GPU libraries.
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pytorch-cpu=2.13.0
  - numpy=2.5.4
  - pip
  - pip:
      - huggingface_hub==0.36.2
      - ml_dtypes==0.7.0
      - onnx==1.22.0
      - onnx-ir==1.2.0
      - onnxruntime==1.30.0
      - onnxscript==0.7.2
      - polygraphy==0.53.6
      - protobuf==7.37.1
      - safetensors==0.8.0
      - tokenizers==0.21.4
      # Later versions build their attention masks in a way that the TorchScript exporter cannot trace.
      - transformers==4.49.0
