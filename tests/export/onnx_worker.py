"""Runs ONNX graphs for the tests, in a process that cannot import minrisk."""

import pickle
import sys

sys.modules["minrisk"] = None


def serve_requests():
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    while sys.stdin.buffer.peek(1):
        graph, inputs = pickle.load(sys.stdin.buffer)
        try:
            session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
            names = [output.name for output in session.get_outputs()]
            response = dict(zip(names, session.run(names, inputs), strict=True))
        except Exception as error:
            response = {"error": str(error)}
        pickle.dump(response, sys.stdout.buffer)
        sys.stdout.flush()


if __name__ == "__main__":
    serve_requests()
