package release

import (
	"slices"
	"strings"
)

// GateRemovedIn returns the minor release that removed a feature gate, or 0. A program exits on a gate that it does not have.
func GateRemovedIn(gate string) int {
	for minor, gates := range removedGates {
		if slices.Contains(strings.Fields(gates), gate) {
			return minor
		}
	}
	return 0
}

// removedGates has, by release, the gates that the previous one declared and this one does not. Those of 1.37 are
// only the ones that its CHANGELOG is known to name. Any other is found from the log, once a program has exited.
var removedGates = map[int]string{
	26: `CSIMigrationOpenStack CSRDuration DefaultPodTopologySpread DynamicKubeletConfig IndexedJob
		NonPreemptingPriority PodAffinityNamespaceSelector PodOverhead PreferNominatedNode ServiceLBNodePortControl
		ServiceLoadBalancerClass SuspendJob`,
	27: `CSIInlineVolume CSIMigration CSIMigrationAWS CSIMigrationAzureDisk ControllerManagerLeaderMigration
		DaemonSetUpdateSurge EphemeralContainers ExpandCSIVolumes ExpandInUsePersistentVolumes
		ExpandPersistentVolumes IPv6DualStack IdentifyPodOS LocalStorageCapacityIsolation NetworkPolicyEndPort
		StatefulSetMinReadySeconds`,
	28: `AdvancedAuditing CSIMigrationGCE CSIStorageCapacity DelegateFSGroupToCSIDriver DevicePlugins
		DisableAcceleratorUsageMetrics DryRun EndpointSliceTerminatingCondition KubeletCredentialProviders
		MixedProtocolLBService NetworkPolicyStatus PodHasNetworkCondition PodSecurity ServiceIPStaticSubrange
		ServiceInternalTrafficPolicy UserNamespacesStatelessPodsSupport WindowsHostProcessContainers`,
	29: `CSIMigrationvSphere CronJobTimeZone DownwardAPIHugePages GRPCContainerProbe
		JobMutableNodeSchedulingDirectives JobTrackingWithFinalizers LegacyServiceAccountTokenNoAutoGeneration
		MultiCIDRRangeAllocator OpenAPIV3 ProbeTerminationGracePeriod RetroactiveDefaultStorageClass SeccompDefault
		TopologyManager`,
	30: `APISelfSubjectReview CSIMigrationAzureFile ExpandedDNSConfig ExperimentalHostUserNamespaceDefaulting
		IPTablesOwnershipCleanup KubeletPodResources KubeletPodResourcesGetAllocatable
		LegacyServiceAccountTokenTracking MinimizeIPTablesRestore ProxyTerminatingEndpoints RemoveSelfLink
		SecurityContextDeny`,
	31: `APIPriorityAndFairness CSIMigrationRBD CSINodeExpandSecret ConsistentHTTPGetHandlers
		CustomResourceValidationExpressions DefaultHostNetworkHostPortsInPodTemplates InTreePluginAWSUnregister
		InTreePluginAzureDiskUnregister InTreePluginAzureFileUnregister InTreePluginGCEUnregister
		InTreePluginOpenStackUnregister InTreePluginRBDUnregister InTreePluginvSphereUnregister JobReadyPods
		ReadWriteOncePod ServiceNodePortStaticSubrange SkipReadOnlyValidationGCE`,
	32: `CloudDualStackNodeIPs DRAControlPlaneController HPAContainerMetrics KMSv2 KMSv2KDF
		LegacyServiceAccountTokenCleanUp MinDomainsInPodTopologySpread NewVolumeManagerReconstruction
		NodeOutOfServiceVolumeDetach PodHostIPs ServerSideApply ServerSideFieldValidation StableLoadBalancerNodeSet
		ValidatingAdmissionPolicy ZeroLimitedNominalConcurrencyShares`,
	33: `APIListChunking AdmissionWebhookMatchConditions AggregatedDiscoveryEndpoint AppArmor AppArmorFields
		CPUManager DisableCloudProviders DisableKubeletCloudCredentialProviders EfficientWatchResumption
		JobPodFailurePolicy KubeProxyDrainingTerminatingNodes PDBUnhealthyPodEvictionPolicy
		PersistentVolumeLastPhaseTransitionTime RemainingItemCount VolumeCapacityPriority WatchBookmark`,
	34: `DevicePluginCDIDevices ElasticIndexedJob LegacySidecarContainers PodDisruptionConditions
		StatefulSetStartOrdinal`,
	35: `AllowServiceLBStatusOnNonLB ComponentSLIs CronJobsScheduledAnnotation LoadBalancerIPMode PodIndexLabel
		ProbeHostPodSecurityStandards SizeMemoryBackedVolumes StatefulSetAutoDeletePVC StrictCostEnforcementForVAP
		StrictCostEnforcementForWebhooks UserNamespacesPodSecurityStandards`,
	36: `CSIMigrationPortworx HonorPVReclaimPolicy InPlacePodVerticalScalingAllocatedStatus
		InTreePluginPortworxUnregister MemoryManager ServiceTrafficDistribution StructuredAuthorizationConfiguration
		TopologyAwareHints WatchFromStorageWithoutResourceVersion`,
	37: `PreventStaticPodAPIReferences SidecarContainers`,
}
