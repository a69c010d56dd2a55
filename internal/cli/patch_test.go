package cli

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/rightsizer/rightsizer/internal/cluster/kube/kubetest"
	"github.com/rightsizer/rightsizer/internal/kuberules"
	"github.com/rightsizer/rightsizer/internal/kuberules/podtest"
)

const (
	webManifests = `# The shop
kind: Service
metadata: {name: web}
---
kind: Deployment
metadata:
  name: web
spec:
  template:
    spec:
      containers:
        - name: app
          resources:
            requests:
              cpu: 1500m
            limits:
              cpu: 2
              memory: "2Gi" # a guess
`
	sizedWebManifests = `# The shop
kind: Service
metadata: {name: web}
---
kind: Deployment
metadata:
  name: web
spec:
  template:
    spec:
      containers:
        - name: app
          resources:
            requests:
              cpu: 500m
              memory: 600Mi
            limits:
              memory: "600Mi" # a guess
`
)

// patchScene is a cluster whose workloads should get 500m and 600Mi, and a directory with web.yaml. Plain manifests need neither helm nor kubectl.
type patchScene struct {
	*testCluster
	dir, file string
}

func newPatchScene(t *testing.T, manifests string, workloads ...string) patchScene {
	s := patchScene{testCluster: newCluster(t), dir: t.TempDir()}
	s.file = filepath.Join(s.dir, "web.yaml")
	s.check(os.WriteFile(s.file, []byte(manifests), 0o400))
	for _, name := range workloads {
		w := s.Deploy(kuberules.Deployment, name, 2, podtest.Container("app", "1500m/2Gi", "2/2Gi"))
		s.Put(kubetest.Checkpoint(t, w.VPA(vpav1.UpdateModeOff), kubetest.History{Cores: 0.5, Memory: 500}))
	}
	return s
}

func (s patchScene) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s patchScene) read(path string) string {
	s.t.Helper()
	text, err := os.ReadFile(path)
	s.check(err)
	return string(text)
}

// expect runs patch, checks its status and that it says all of those parts, and returns its standard output.
func (s patchScene) expect(status int, args []string, parts ...string) string {
	s.t.Helper()
	var out, errs bytes.Buffer
	equal(s.t, "the status", Run(append([]string{"rightsizer", "patch", "--kubeconfig=" + os.DevNull, "--server=" + s.URL}, args...), nil, &out, &errs), status)
	for _, part := range parts {
		if !strings.Contains(errs.String(), part) {
			s.t.Errorf("want %q in:\n%s", part, &errs)
		}
	}
	return out.String()
}

func TestWriteEditsAManifestOnce(t *testing.T) {
	s := newPatchScene(t, webManifests, "web")
	diff := s.expect(0, []string{"--write", s.dir, "--dry-run"}, "Would change 1 file for 1 workload.")
	equal(t, "after a dry run", s.read(s.file), webManifests)
	if !strings.HasPrefix(diff, "--- a/web.yaml\n+++ b/web.yaml\n") || !strings.Contains(diff, "\n-              cpu: 2\n") {
		t.Errorf("the diff is:\n%s", diff)
	}
	s.expect(0, []string{"--write", s.dir, "--strict"},
		"shop/web (Deployment): web.yaml, container app: cpu request 1500m → 500m, cpu limit 2 → none, memory request 2Gi → 600Mi, memory limit 2Gi → 600Mi.")
	equal(t, "the file", s.read(s.file), sizedWebManifests)
	info, err := os.Stat(s.file)
	s.check(err)
	equal(t, "its mode", info.Mode(), 0o400)
	s.expect(0, []string{"--write", s.dir, "--strict"}, "No file was changed.")
}

func TestWriteCanKeepACPULimit(t *testing.T) {
	s := newPatchScene(t, webManifests, "web")
	s.expect(0, []string{"--write", s.dir, "--keep-cpu-limits"}, "cpu request 1500m → 500m, memory request")
}

func TestARaisedLimitIsAnnotatedWithItsAnchor(t *testing.T) {
	s := newPatchScene(t, webManifests)
	w := s.Deploy(kuberules.Deployment, "web", 2, podtest.Container("app", "1500m/2Gi", "2/2Gi"))
	s.Put(kubetest.Checkpoint(t, w.VPA(vpav1.UpdateModeOff), kubetest.History{Cores: 0.5, Memory: 2000}))
	component := s.expect(0, nil)
	s.expect(0, []string{"--write", s.dir})
	for _, text := range []string{component, s.read(s.file)} {
		if !strings.Contains(text, "app.rightsizer/anchor: 2048Mi for 2400Mi\n") {
			t.Errorf("no anchor in:\n%s", text)
		}
	}
	s.expect(0, []string{"--write", s.dir, "--strict"}, "No file was changed.")
}

func TestWriteListsWhatItDoesNotFind(t *testing.T) {
	s := newPatchScene(t, webManifests, "api", "web")
	s.check(os.WriteFile(filepath.Join(s.dir, "api.yaml"), []byte("name: api\nkind: [Deployment\n"), 0o600))
	const listed = "shop/api (Deployment): not written, because nothing in the checkout renders it (api.yaml: yaml: line 1: did not find expected ',' or ']'). " +
		"By hand: app {requests: {cpu: 500m, memory: 600Mi}, limits: {cpu: null, memory: 600Mi}}.\n"
	s.expect(2, []string{"--write", s.dir, "--strict"}, listed, "--strict: 1 workload could not be written")
	equal(t, "the other workload", s.read(s.file), sizedWebManifests)
	s.expect(0, []string{"--write", s.dir}, listed)
}

func TestWriteStaysInsideTheDirectory(t *testing.T) {
	s := newPatchScene(t, webManifests, "web")
	inside := filepath.Join(s.dir, "inside")
	link := filepath.Join(inside, "link.yaml")
	s.check(os.Mkdir(inside, 0o700))
	s.check(os.Symlink("../web.yaml", link))
	s.expect(2, []string{"--write", inside, "--strict"}, "../web.yaml is outside the directory")
	equal(t, "the file outside", s.read(s.file), webManifests)

	s.expect(0, []string{"--write", s.dir, "--strict"})
	target, err := os.Readlink(link)
	s.check(err)
	equal(t, "a link inside", target+"\n"+s.read(link), "../web.yaml\n"+sizedWebManifests)
}

func TestWriteLeavesWhatItMustNotTouch(t *testing.T) {
	check := func(name, manifests, says string, args ...string) {
		t.Run(name, func(t *testing.T) {
			s := newPatchScene(t, manifests, "web")
			s.expect(0, append(args, "--write", s.dir), says)
			equal(t, "the file", s.read(s.file), manifests)
		})
	}
	check("a small change", strings.ReplaceAll(sizedWebManifests, "600Mi", "640Mi"), "No file was changed.", "--min-change=10%")
	check("a variable", strings.Replace(webManifests, "2Gi", "${MEMORY}", 1), `gives its memory as "${MEMORY}", which is not a quantity`)
	check("an encrypted file", webManifests+"sops: {mac: ENC}\n", "web.yaml is encrypted with SOPS")
	check("another namespace", strings.Replace(webManifests, "  name: web\n", "  name: web\n  namespace: staging\n", 1), "nothing in the checkout renders it")
	check("another container", strings.Replace(webManifests, "name: app", "name: main", 1), "web.yaml has no container app")
}

func TestSummaryHasSizesEvidenceAndSaving(t *testing.T) {
	s := newPatchScene(t, webManifests, "api", "web")
	summary := filepath.Join(t.TempDir(), "pr.md")
	s.expect(0, []string{"--write", s.dir, "--summary", summary, "--cpu-price=0.1"})
	for _, part := range []string{
		"# Right-size 1 workload\n", "CPU requests go from 3 to 1, and their memory requests from 4Gi to 1.17Gi. That saves 146 USD a month",
		"| shop/web/app | 2 | 1500m → 500m | 2 → none | 2Gi → 600Mi | 2Gi → 600Mi |", "| 500Mi | 0 | high: rests on usage", "## To set by hand\n\n- shop/api",
	} {
		if text := s.read(summary); !strings.Contains(text, part) {
			t.Errorf("want %q in:\n%s", part, text)
		}
	}
}

func TestAComponentUnderAPrefixFails(t *testing.T) {
	s := newPatchScene(t, webManifests, "prod-web")
	t.Chdir(s.dir)
	const says = "shop/prod-web (Deployment) gets its name from a prefix or suffix in ., so a component there does not patch it. Use --write"
	s.check(os.WriteFile("kustomization.yaml", []byte("{namePrefix: prod-, resources: [web.yaml]}"), 0o600))
	s.expect(0, []string{"--dir=sizes"}, says)
	s.check(os.WriteFile("kustomization.yaml", []byte("{namePrefix: prod-, resources: [web.yaml], components: [sizes/shop]}"), 0o600))
	s.expect(1, []string{"--dir=sizes"}, says)
}

func TestPatchNamesEachBadFlag(t *testing.T) {
	s := newPatchScene(t, "")
	s.expect(1, []string{"--dry-run", "--min-change=much"}, "--dry-run needs --write", `--min-change="much"`)
	s.expect(1, []string{"--write", s.file}, "there is no such directory")
	s.expect(1, []string{"--write", s.dir, "--vpas", "--values=none.yaml"}, "--vpas is for patches", "--values needs --helm-chart", `--values="none.yaml"`)
	s.expect(1, []string{"--write", s.dir, "--helm-chart", s.dir}, "it has no Chart.yaml")
}
