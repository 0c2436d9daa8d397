<?xml version="1.0"?>
<MethodSetup Method="BDT::small">
  <GeneralInfo>
    <Info name="AnalysisType" value="Classification"/>
  </GeneralInfo>
  <Options>
    <Option name="BoostType" modified="Yes">AdaBoost</Option>
    <Option name="UseYesNoLeaf" modified="No">True</Option>
    <Option name="DoPreselection" modified="No">False</Option>
  </Options>
  <Variables NVar="2">
    <Variable VarIndex="0" Expression="pt" Unit="GeV" Type="F" Min="0" Max="2"/>
    <Variable VarIndex="1" Expression="abs(eta)" Unit="" Type="F" Min="0" Max="2.5"/>
  </Variables>
  <Transformations NTransformations="0"/>
  <Weights NTrees="2" AnalysisType="0">
    <BinaryTree type="DecisionTree" boostWeight="3" itree="0">
      <Node pos="s" NCoef="0" IVar="0" Cut="0.7" cType="1" res="0" purity="0.5" nType="0">
        <Node pos="l" NCoef="0" IVar="-1" Cut="0" cType="1" res="-0.5" purity="0.25" nType="-1"/>
        <Node pos="r" NCoef="0" IVar="-1" Cut="0" cType="1" res="0.25" purity="0.75" nType="1"/>
      </Node>
    </BinaryTree>
    <BinaryTree type="DecisionTree" boostWeight="1" itree="1">
      <Node pos="s" NCoef="0" IVar="1" Cut="1.5" cType="0" res="0" purity="0.5" nType="0">
        <Node pos="r" NCoef="0" IVar="-1" Cut="0" cType="1" res="0.125" purity="1" nType="1"/>
        <Node pos="l" NCoef="0" IVar="0" Cut="1" cType="1" res="-1" purity="0.125" nType="-1">
          <Node pos="l" NCoef="0" IVar="-1" Cut="0" cType="1" res="9" purity="0.9" nType="1"/>
          <Node pos="r" NCoef="0" IVar="-1" Cut="0" cType="1" res="9" purity="0.9" nType="1"/>
        </Node>
      </Node>
    </BinaryTree>
  </Weights>
</MethodSetup>
