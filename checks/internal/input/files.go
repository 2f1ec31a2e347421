package input

import (
	"slices"

	"kdoctor/internal/facts"
)

// unreadFiles leaves out a file that is missing or not valid, since that is an answer.
func (s Set) unreadFiles(snapshot *facts.Snapshot) []Request {
	var unread []Request
	for _, source := range []struct {
		group Set
		files func(*facts.Snapshot) []facts.File
	}{
		{Manifests, manifests},
		{Kubeconfigs, kubeconfigs},
		{KeyPairs, certificates},
		{KubeletConfig, kubeletConfig},
		{FlagFiles, flagFiles},
		{CNIConfigs, cniConfigs},
		{KubeadmConfig, kubeadmConfig},
	} {
		if s&source.group == 0 {
			continue
		}
		for _, file := range source.files(snapshot) {
			if file.Path != "" && file.Unread() {
				unread = append(unread, Request{Outcome: file.Outcome, What: file.Path})
			}
		}
	}
	return unread
}

func manifests(s *facts.Snapshot) []facts.File {
	files := []facts.File{s.Node.ManifestDir}
	for _, manifest := range s.Node.Manifests {
		files = append(files, manifest.File)
	}
	return files
}

// componentKubeconfigs leaves out the login user's, on which the cluster does not depend.
func componentKubeconfigs(s *facts.Snapshot) []facts.Kubeconfig {
	return slices.DeleteFunc(slices.Clone(s.Node.Kubeconfigs), func(k facts.Kubeconfig) bool {
		return k.Client == facts.LoginUser
	})
}

func kubeconfigs(s *facts.Snapshot) []facts.File {
	var files []facts.File
	for _, k := range componentKubeconfigs(s) {
		files = append(files, k.File)
		if k.CA.Exists() { // it need not name one
			files = append(files, facts.File{Path: "the CA of " + k.Path, Outcome: k.CA.Outcome})
		}
	}
	return files
}

func certificates(s *facts.Snapshot) []facts.File {
	var files []facts.File
	for _, pair := range s.Node.PKI {
		files = append(files, pair.File)
	}
	for _, k := range componentKubeconfigs(s) {
		if k.ClientCert != nil {
			files = append(files, k.ClientCert.File)
		}
	}
	return files
}

func kubeletConfig(s *facts.Snapshot) []facts.File { return s.Node.Kubelet.ConfigFiles }

func flagFiles(s *facts.Snapshot) []facts.File {
	var files []facts.File
	for _, manifest := range s.Node.Manifests {
		for _, path := range manifest.Paths {
			files = append(files, path.Host)
		}
	}
	return files
}

func cniConfigs(s *facts.Snapshot) []facts.File {
	var files []facts.File
	for _, config := range s.Node.CNI.Configs {
		files = append(files, config.File)
	}
	return files
}

func kubeadmConfig(s *facts.Snapshot) []facts.File {
	if s.Intent.Config == nil {
		return nil
	}
	return []facts.File{s.Intent.Config.File}
}
