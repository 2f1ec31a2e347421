package apiserver

import (
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Ref names a collection or, with a Name, one object in it. An empty Namespace means all.
type Ref struct {
	Resource  schema.GroupVersionResource
	Namespace string
	Name      string

	emptyList runtime.Object // nil if kdoctor never lists the resource
}

func newRef(group, resource, namespace string, emptyList runtime.Object) Ref {
	return Ref{
		Resource:  schema.GroupVersionResource{Group: group, Version: "v1", Resource: resource},
		Namespace: namespace,
		emptyList: emptyList,
	}
}

// Named returns one object of the collection.
func (r Ref) Named(name string) Ref {
	r.Name = name
	return r
}

func (r Ref) prefix() string {
	if r.Resource.Group == corev1.GroupName {
		return "/api/" + r.Resource.Version
	}
	return "/apis/" + r.Resource.GroupVersion().String()
}

// Pods names that collection.
func Pods(namespace string) Ref {
	return newRef(corev1.GroupName, "pods", namespace, &corev1.PodList{})
}

// Nodes names that collection.
func Nodes() Ref {
	return newRef(corev1.GroupName, "nodes", "", &corev1.NodeList{})
}

// Namespaces names that collection.
func Namespaces() Ref {
	return newRef(corev1.GroupName, "namespaces", "", &corev1.NamespaceList{})
}

// Events names that collection.
func Events(namespace string) Ref {
	return newRef(corev1.GroupName, "events", namespace, &corev1.EventList{})
}

// Services names that collection.
func Services(namespace string) Ref {
	return newRef(corev1.GroupName, "services", namespace, &corev1.ServiceList{})
}

// ConfigMaps names that collection.
func ConfigMaps(namespace string) Ref {
	return newRef(corev1.GroupName, "configmaps", namespace, nil)
}

// Secrets names that collection.
func Secrets(namespace string) Ref {
	return newRef(corev1.GroupName, "secrets", namespace, nil)
}

// PersistentVolumeClaims names that collection.
func PersistentVolumeClaims(namespace string) Ref {
	return newRef(corev1.GroupName, "persistentvolumeclaims", namespace, &corev1.PersistentVolumeClaimList{})
}

// PersistentVolumes names that collection.
func PersistentVolumes() Ref {
	return newRef(corev1.GroupName, "persistentvolumes", "", &corev1.PersistentVolumeList{})
}

// Deployments names that collection.
func Deployments(namespace string) Ref {
	return newRef(appsv1.GroupName, "deployments", namespace, &appsv1.DeploymentList{})
}

// DaemonSets names that collection.
func DaemonSets(namespace string) Ref {
	return newRef(appsv1.GroupName, "daemonsets", namespace, &appsv1.DaemonSetList{})
}

// Jobs names that collection.
func Jobs(namespace string) Ref {
	return newRef("batch", "jobs", namespace, nil)
}

// Leases names that collection.
func Leases(namespace string) Ref {
	return newRef(coordinationv1.GroupName, "leases", namespace, &coordinationv1.LeaseList{})
}

// CertificateSigningRequests names that collection.
func CertificateSigningRequests() Ref {
	return newRef(certificatesv1.GroupName, "certificatesigningrequests", "", &certificatesv1.CertificateSigningRequestList{})
}

// StorageClasses names that collection.
func StorageClasses() Ref {
	return newRef(storagev1.GroupName, "storageclasses", "", &storagev1.StorageClassList{})
}

// ClusterRoles names that collection.
func ClusterRoles() Ref {
	return newRef(rbacv1.GroupName, "clusterroles", "", nil)
}

// ClusterRoleBindings names that collection.
func ClusterRoleBindings() Ref {
	return newRef(rbacv1.GroupName, "clusterrolebindings", "", &rbacv1.ClusterRoleBindingList{})
}

// Roles names that collection.
func Roles(namespace string) Ref {
	return newRef(rbacv1.GroupName, "roles", namespace, nil)
}

// RoleBindings names that collection.
func RoleBindings(namespace string) Ref {
	return newRef(rbacv1.GroupName, "rolebindings", namespace, &rbacv1.RoleBindingList{})
}

// ReplicaSets names that collection.
func ReplicaSets(namespace string) Ref {
	return newRef(appsv1.GroupName, "replicasets", namespace, nil)
}

// StatefulSets names that collection.
func StatefulSets(namespace string) Ref {
	return newRef(appsv1.GroupName, "statefulsets", namespace, nil)
}

// EndpointSlices names that collection.
func EndpointSlices(namespace string) Ref {
	return newRef(discoveryv1.GroupName, "endpointslices", namespace, &discoveryv1.EndpointSliceList{})
}

// Endpoints names that collection, which unlike EndpointSlices a kubelet may read.
func Endpoints(namespace string) Ref {
	return newRef(corev1.GroupName, "endpoints", namespace, nil)
}

// NetworkPolicies names that collection.
func NetworkPolicies(namespace string) Ref {
	return newRef(networkingv1.GroupName, "networkpolicies", namespace, &networkingv1.NetworkPolicyList{})
}

// ResourceQuotas names that collection.
func ResourceQuotas(namespace string) Ref {
	return newRef(corev1.GroupName, "resourcequotas", namespace, nil)
}

// LimitRanges names that collection.
func LimitRanges(namespace string) Ref {
	return newRef(corev1.GroupName, "limitranges", namespace, &corev1.LimitRangeList{})
}

// ServiceAccounts names that collection.
func ServiceAccounts(namespace string) Ref {
	return newRef(corev1.GroupName, "serviceaccounts", namespace, nil)
}

// ResourceClaims names that collection.
func ResourceClaims(namespace string) Ref {
	return newRef("resource.k8s.io", "resourceclaims", namespace, nil)
}

// PriorityClasses names that collection.
func PriorityClasses() Ref {
	return newRef("scheduling.k8s.io", "priorityclasses", "", nil)
}

// RuntimeClasses names that collection.
func RuntimeClasses() Ref {
	return newRef("node.k8s.io", "runtimeclasses", "", nil)
}

// APIServices names that collection.
func APIServices() Ref {
	return newRef("apiregistration.k8s.io", "apiservices", "", &unstructured.UnstructuredList{})
}

// ValidatingAdmissionPolicies names that collection.
func ValidatingAdmissionPolicies() Ref {
	return newRef(admissionv1.GroupName, "validatingadmissionpolicies", "", nil)
}

// ValidatingWebhooks names the collection of their configurations.
func ValidatingWebhooks() Ref {
	emptyList := &admissionv1.ValidatingWebhookConfigurationList{}
	return newRef(admissionv1.GroupName, "validatingwebhookconfigurations", "", emptyList)
}

// MutatingWebhooks names the collection of their configurations.
func MutatingWebhooks() Ref {
	emptyList := &admissionv1.MutatingWebhookConfigurationList{}
	return newRef(admissionv1.GroupName, "mutatingwebhookconfigurations", "", emptyList)
}
