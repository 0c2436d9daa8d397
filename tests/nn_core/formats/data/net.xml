<?xml version="1.0"?>
<NeuralNet NumberOfInputs="2" NumberOfLayers="2">
<InputNormalisationData>
<InputNormaliser Type="GaussianNormaliser"><parameter Value="1"/><parameter Value="4"/></InputNormaliser>
</InputNormalisationData>
<InputNormalisationData>
<InputNormaliser Type="RangeMappingNormaliser">
<parameter Value="-2"/><parameter Value="8"/><parameter Value="-1"/><parameter Value="2"/>
</InputNormaliser>
</InputNormalisationData>
<TargetNormalisationData Offset="-1" Range="2"/>
<NeuronLayer NumberOfNeurons="3">
<Neuron Type="SigmoidNeuron" NumberOfInputs="2">
<weight>0.5</weight><weight>-1</weight><weight>0.25</weight><bias>-1</bias><response>2</response>
</Neuron>
<Neuron Type="LinearNeuron" NumberOfInputs="2">
<weight>1.5</weight><weight>0.75</weight><weight>-0.5</weight><bias>1</bias><slopeEnd>-0.8</slopeEnd>
</Neuron>
<Neuron Type="TanSigmoidNeuron" NumberOfInputs="2">
<weight>-0.25</weight><weight>2</weight><weight>1</weight><bias>-1</bias><scale>0.5</scale>
</Neuron>
</NeuronLayer>
<NeuronLayer NumberOfNeurons="1">
<Neuron Type="SigmoidNeuron" NumberOfInputs="3">
<weight>1</weight><weight>-2</weight><weight>0.5</weight><weight>0.125</weight><bias>-1</bias><response>1</response>
</Neuron>
</NeuronLayer>
</NeuralNet>
