<?xml version="1.0" encoding="UTF-8"?>
<!--
  A Fast DDS profile that keeps a process on 127.0.0.1, so that the simulated map and TF of the
  tests, benchmarks and demo cannot reach a real robot. ROS_AUTOMATIC_DISCOVERY_RANGE=LOCALHOST is
  not enough: it still binds every interface. Fast DDS only logs a missing profile and carries on
  with its defaults, so check that the file exists before naming it.
-->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>loopback_udp</transport_id>
      <type>UDPv4</type>
      <!-- Point clouds overflow the default. Linux grants no more than net.core.rmem_max. -->
      <receiveBufferSize>33554432</receiveBufferSize>
      <!-- Without multicast, peers are found by trying the ports of this many participants. -->
      <maxInitialPeersRange>32</maxInitialPeersRange>
      <interfaceWhiteList>
        <address>127.0.0.1</address>
      </interfaceWhiteList>
    </transport_descriptor>
  </transport_descriptors>

  <participant profile_name="loopback_only" is_default_profile="true">
    <rtps>
      <useBuiltinTransports>false</useBuiltinTransports>
      <userTransports>
        <transport_id>loopback_udp</transport_id>
      </userTransports>
      <builtin>
        <!-- Without multicast, a new process may go unnoticed until its next announcement: 3 s by default. -->
        <discovery_config>
          <leaseAnnouncement>
            <sec>0</sec>
            <nanosec>500000000</nanosec>
          </leaseAnnouncement>
        </discovery_config>
        <!-- Naming a unicast locator turns the default multicast one off. -->
        <metatrafficUnicastLocatorList>
          <locator>
            <udpv4>
              <address>127.0.0.1</address>
            </udpv4>
          </locator>
        </metatrafficUnicastLocatorList>
        <initialPeersList>
          <locator>
            <udpv4>
              <address>127.0.0.1</address>
            </udpv4>
          </locator>
        </initialPeersList>
      </builtin>
    </rtps>
  </participant>
</profiles>
