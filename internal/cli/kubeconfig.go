package cli

import (
	"fmt"

	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// kubeFlags finds a cluster as kubectl does: --kubeconfig, $KUBECONFIG,
// ~/.kube/config, then the pod's service account.
type kubeFlags struct {
	path, context string
}

func addKubeFlags(fs *pflag.FlagSet) *kubeFlags {
	var k kubeFlags
	fs.StringVar(&k.path, "kubeconfig", "", "Path of the kubeconfig file.")
	fs.StringVar(&k.context, "context", "", "Context of the kubeconfig to use.")
	return &k
}

// load returns the cluster's configuration and the context's namespace.
func (k *kubeFlags) load() (*rest.Config, string, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = k.path
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: k.context})
	config, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, "", fmt.Errorf("no cluster is configured: pass --kubeconfig, set KUBECONFIG or run in a pod")
	}
	if err != nil {
		return nil, "", fmt.Errorf("loading the kubeconfig: %w", err)
	}
	namespace, _, err := loader.Namespace()
	if err != nil {
		return nil, "", fmt.Errorf("loading the kubeconfig: %w", err)
	}
	config.UserAgent = "rightsizer/" + version()
	config.QPS, config.Burst = 50, 100
	return config, namespace, nil
}
