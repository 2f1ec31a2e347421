package kubeadm

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"path"
	"strings"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// recorder stands in for the API server of an empty cluster with one Node, and keeps what it is sent.
type recorder struct {
	url    string
	secret string // starts every path, since any local user can connect
	server *http.Server

	mutex   sync.Mutex
	objects []*unstructured.Unstructured
	node    corev1.Node
}

func startRecorder(name string) (*recorder, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	r := &recorder{secret: "/" + rand.Text()}
	r.url = "http://" + listener.Addr().String() + r.secret
	r.node.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Node"}
	r.node.Name = name
	r.node.Labels = map[string]string{corev1.LabelHostname: name} // kubeadm waits for this one
	r.server = &http.Server{Handler: http.StripPrefix(r.secret, r)}
	go func() { _ = r.server.Serve(listener) }() // it ends with close
	return r, nil
}

func (r *recorder) close() { r.server.Close() }

func (r *recorder) recording() Recording {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	node := *r.node.DeepCopy()
	delete(node.Labels, corev1.LabelHostname)
	return Recording{Objects: r.objects, Node: node}
}

func (r *recorder) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	status := http.StatusOK
	reply, err := r.answer(request)
	if err != nil {
		status = http.StatusBadRequest
		reply = failure(metav1.StatusReasonBadRequest, err.Error())
	} else if reply == nil {
		status = http.StatusNotFound
		reply = failure(metav1.StatusReasonNotFound, "not found")
	}
	w.Header().Set("Content-Type", runtime.ContentTypeJSON)
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(reply) // kubeadm reports a broken connection
}

func failure(reason metav1.StatusReason, message string) metav1.Status {
	kind := metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
	return metav1.Status{TypeMeta: kind, Status: metav1.StatusFailure, Reason: reason, Message: message}
}

// answer returns nil for an object that does not exist.
func (r *recorder) answer(request *http.Request) (any, error) {
	body, err := io.ReadAll(request.Body)
	if err != nil {
		return nil, err
	}
	collection, name := path.Split(request.URL.Path)
	switch {
	case collection == "/api/v1/nodes/" && request.Method == http.MethodPatch:
		// Merging JSON into the struct is enough, since kubeadm only adds an annotation.
		return &r.node, json.Unmarshal(body, &r.node)
	case collection == "/api/v1/nodes/":
		return &r.node, nil
	case request.Method == http.MethodPost:
		return r.create(body)
	case name == "deployments":
		return appsv1.DeploymentList{TypeMeta: metav1.TypeMeta{APIVersion: "apps/v1", Kind: "DeploymentList"}}, nil
	}
	return nil, nil
}

func (r *recorder) create(body []byte) (any, error) {
	object, err := decodeSent(body)
	if err != nil {
		return nil, err
	}
	unstructured.RemoveNestedField(object.Object, "status")
	unstructured.RemoveNestedField(object.Object, "metadata", "creationTimestamp")
	if strings.HasPrefix(object.GetKind(), "Cluster") { // an old kubeadm gives those a namespace too
		object.SetNamespace("")
	}
	// A bootstrap token is a secret, and kubeadm token create makes one when it is needed.
	if object.GetKind() != "Secret" {
		r.objects = append(r.objects, object)
	}
	return object.Object, nil
}

// decodeSent reads JSON, or the protobuf that kubeadm sends from 1.32 on.
func decodeSent(body []byte) (*unstructured.Unstructured, error) {
	object := &unstructured.Unstructured{}
	rest, isProtobuf := bytes.CutPrefix(body, []byte(protobufMagic))
	if !isProtobuf {
		return object, object.UnmarshalJSON(body)
	}
	var envelope runtime.Unknown
	if err := envelope.Unmarshal(rest); err != nil {
		return nil, err
	}
	typed := map[string]stored{
		"ConfigMap": &corev1.ConfigMap{}, "Secret": &corev1.Secret{},
		"Service": &corev1.Service{}, "ServiceAccount": &corev1.ServiceAccount{},
		"DaemonSet": &appsv1.DaemonSet{}, "Deployment": &appsv1.Deployment{},
		"Role": &rbacv1.Role{}, "RoleBinding": &rbacv1.RoleBinding{},
		"ClusterRole": &rbacv1.ClusterRole{}, "ClusterRoleBinding": &rbacv1.ClusterRoleBinding{},
	}[envelope.Kind]
	if typed == nil {
		return nil, errors.New("kdoctor does not know the kind " + envelope.Kind)
	}
	err := typed.Unmarshal(envelope.Raw)
	if err != nil {
		return nil, err
	}
	object.Object, err = runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
	object.SetAPIVersion(envelope.APIVersion)
	object.SetKind(envelope.Kind)
	return object, err
}
