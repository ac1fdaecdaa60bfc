<!--
  A NavigateToPose tree for Nav2 (Jazzy or later) that keeps its goal while the localizer is lost.

  A lost localizer withholds map to odom. The controller then fails with 102, or the planner with 202: both are
  TF_ERROR, on which Nav2's default tree gives the goal up. This one stands still for 2 s and plans afresh, up to
  30 times. It never spins or backs up for a TF error, since those moves need no map to odom and so would run blind.

  Two other errors are treated alike. The controller gives 103, INVALID_PATH, when the pose has jumped away from its
  path. The planner gives 207, TIMEOUT, when its costmap has been cleared and has no pose to fill itself from.
-->
<root BTCPP_format="4" main_tree_to_execute="NavigateAndWaitWhileLost">
  <BehaviorTree ID="NavigateAndWaitWhileLost">
    <RecoveryNode name="RetryAfterObstacles" number_of_retries="6">

      <RecoveryNode name="RetryAfterTFErrors" number_of_retries="30">
        <PipelineSequence name="PlanAndDrive">
          <PlannerSelector topic_name="planner_selector" default_planner="GridBased" selected_planner="{planner}"/>
          <ControllerSelector topic_name="controller_selector" default_controller="FollowPath" selected_controller="{controller}"/>
          <RateController hz="1.0">
            <ComputePathToPose goal="{goal}" planner_id="{planner}" path="{path}" error_code_id="{compute_path_error_code}"/>
          </RateController>
          <FollowPath path="{path}" controller_id="{controller}" error_code_id="{follow_path_error_code}"/>
        </PipelineSequence>

        <Sequence name="WaitForThePose">
          <Fallback name="WasItThePose">
            <AreErrorCodesPresent error_code="{compute_path_error_code}" error_codes_to_check="202;207"/>
            <Sequence>
              <!-- If the planner has failed, the controller's code is an old one. -->
              <AreErrorCodesPresent error_code="{compute_path_error_code}" error_codes_to_check="0"/>
              <AreErrorCodesPresent error_code="{follow_path_error_code}" error_codes_to_check="102;103"/>
            </Sequence>
          </Fallback>
          <Wait wait_duration="2.0"/>
          <!-- Scans from before the localizer noticed were marked in the wrong place. -->
          <ClearEntireCostmap service_name="global_costmap/clear_entirely_global_costmap"/>
        </Sequence>
      </RecoveryNode>

      <Sequence name="GetPastAnObstacle">
        <Fallback name="CouldThatHelp">
          <!-- Not WouldAPlannerRecoveryHelp, which would spin on 207. -->
          <AreErrorCodesPresent error_code="{compute_path_error_code}" error_codes_to_check="200;208"/>
          <Sequence>
            <AreErrorCodesPresent error_code="{compute_path_error_code}" error_codes_to_check="0"/>
            <WouldAControllerRecoveryHelp error_code="{follow_path_error_code}"/>
          </Sequence>
        </Fallback>
        <ReactiveFallback name="UnlessTheGoalChanges">
          <GoalUpdated/>
          <RoundRobin name="OneRemedyAtATime">
            <Sequence name="ForgetObstacles">
              <!-- Being carried blocks the plan before map to odom expires. Waiting lets that show as a TF error. -->
              <Wait wait_duration="2.0"/>
              <ClearEntireCostmap service_name="global_costmap/clear_entirely_global_costmap"/>
              <ClearEntireCostmap service_name="local_costmap/clear_entirely_local_costmap"/>
            </Sequence>
            <Spin spin_dist="1.57"/>
            <Wait wait_duration="5.0"/>
            <BackUp backup_dist="0.3" backup_speed="0.15"/>
          </RoundRobin>
        </ReactiveFallback>
      </Sequence>

    </RecoveryNode>
  </BehaviorTree>
</root>
