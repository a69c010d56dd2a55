package load

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/rightsizer/rightsizer/internal/cluster/mirror"
)

const (
	forbidden      = "forbidden"
	withoutObjects = "their annotations and templates are not used"
)

// ReadError is something that could not be read.
type ReadError struct {
	What    string `json:"what"`
	Reason  string `json:"reason"`
	Without string `json:"without"` // what is missing from the output as a result
}

// String says in a sentence what was not read, why, and with what result.
func (e ReadError) String() string {
	return "Could not read " + e.What + " (" + e.Reason + "), so " + e.Without + "."
}

// ReadErrors are the things that could not be read.
type ReadErrors []ReadError

// note adds a ReadError. Errors with the same reason and effect share one.
func (all *ReadErrors) note(what string, err error, without string) {
	reason := strings.TrimSuffix(err.Error(), ".")
	if apierrors.IsForbidden(err) {
		reason = forbidden
	} else if apierrors.IsNotFound(err) {
		reason = "not installed"
	}
	i := slices.IndexFunc(*all, func(e ReadError) bool { return e.Reason == reason && e.Without == without })
	if i < 0 {
		*all = append(*all, ReadError{What: what, Reason: reason, Without: without})
	} else if e := &(*all)[i]; !slices.Contains(strings.Split(e.What, ", "), what) {
		e.What += ", " + what
	}
}

// NoteListErrors notes each error that is not nil under the resource that was being listed.
func (r *Reader) NoteListErrors(errs ...error) {
	const rbac = "the list of who may resize pods is incomplete"
	effects := map[string]string{
		"pods":                     "only templates are judged",
		"nodes":                    "there are no shares of capacity and no count of nodes needed",
		"events":                   "evictions for memory are not counted",
		"limitranges":              "LimitRanges are neither checked nor respected",
		"resourcequotas":           "recommendations may exceed a quota",
		"poddisruptionbudgets":     "PodDisruptionBudgets are not taken into account",
		"persistentvolumes":        "a node that is named as removable may have a local volume",
		"horizontalpodautoscalers": "conflicts with HPAs are not found",
		"scaledobjects":            "a ScaledObject counts only while it has an HPA",
		"namespaces":               "their annotations and labels are not used",
		"verticalpodautoscalers":   "their settings and checkpoints are not used",
		"roles":                    rbac, "rolebindings": rbac, "clusterroles": rbac, "clusterrolebindings": rbac,
	}
	for _, err := range errs {
		switch failed, listing := errors.AsType[*mirror.ListError](err); {
		case listing && failed.Resource == "namespaces" && apierrors.IsNotFound(err): // it need not exist yet
		case listing:
			r.unlisted[failed.Resource] = true
			r.note(failed.Resource, failed.Err, cmp.Or(effects[failed.Resource], "some pods may not be traced to their workloads"))
		case err != nil:
			r.note("the server's version", err, "whether pods can be resized in place is unknown")
		}
	}
}

// Notes is ReadErrors in short: one sentence for all that was forbidden, and one for each other.
func (r *Reader) Notes() (notes []string) {
	var refused []string
	for _, e := range r.ReadErrors {
		if e.Reason == forbidden {
			refused = append(refused, e.What)
		} else {
			notes = append(notes, e.String())
		}
	}
	if refused != nil {
		notes = append(notes, "Left out, since you may not list them: "+strings.Join(refused, ", ")+".")
	}
	return notes
}
