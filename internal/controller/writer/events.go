package writer

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"
	"k8s.io/client-go/tools/record/util"
	"k8s.io/klog/v2"

	"github.com/rightsizer/rightsizer/internal/controller/served"
	"github.com/rightsizer/rightsizer/internal/engine"
)

// TargetChanged is the reason of the event that tells of a changed target.
const TargetChanged = "TargetChanged"

// A VPA's changed targets that move no pod make a burst of events, then one in each interval.
const (
	changeBurst    = 3
	changeInterval = 10 * time.Minute
)

// Event makes an event on a VPA. client-go merges repeats and limits their rate.
func (w *Writer) Event(v *served.VPA, event served.Event) {
	w.Events.Event(reference(v), event.Type, event.Reason, oneLine(event.Message))
}

func reference(v *served.VPA) *corev1.ObjectReference {
	return &corev1.ObjectReference{
		APIVersion: vpav1.SchemeGroupVersion.String(), Kind: "VerticalPodAutoscaler", Namespace: v.Key.Namespace, Name: v.Key.Name, UID: v.UID,
	}
}

func oneLine(message string) string {
	return fmt.Sprintf("%.1000s", strings.ReplaceAll(message, "\n", "; "))
}

// queueMoves queues the next event of a change that will move pods, once its status has been written. The VPA's lock must be held.
func (w *Writer) queueMoves(v *served.VPA) {
	if len(v.Moves) > 0 && v.InSync() {
		w.add(job{kind: eventJob, vpa: v})
	}
}

// announceMove makes the event of a VPA's oldest move. client-go's recorder would drop some when a whole namespace changes at once.
func (w *Writer) announceMove(ctx context.Context, v *served.VPA) error {
	v.Lock()
	move := v.Moves[0] // only this job takes any away for good
	v.Unlock()
	ctx, cancel := context.WithTimeout(ctx, served.RequestTimeout)
	defer cancel()
	at := metav1.NewTime(move.Time)
	err := w.CreateEvent(ctx, &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: v.Key.Namespace, Name: util.GenerateEventName(v.Key.Name, at.UnixNano())},
		InvolvedObject: *reference(v), Source: w.Source, Type: corev1.EventTypeNormal, Reason: TargetChanged, Message: oneLine(move.Message),
		FirstTimestamp: at, LastTimestamp: at, Count: 1,
	})
	if apierrors.IsAlreadyExists(err) { // from a try whose reply was lost
		err = nil
	}
	if w.Observer.Wrote("event", err); err != nil && !served.Refused(err) && !apierrors.IsNotFound(err) {
		return fmt.Errorf("making an event: %w", err)
	}
	if err != nil {
		w.logs.Do(func() { klog.ErrorS(err, "An event was refused", "vpa", v.Key) })
	}
	v.Do(func() {
		if v.Moves = slices.DeleteFunc(v.Moves, func(m served.Move) bool { return m == move }); len(v.Moves) == 0 {
			v.Moves = nil
		}
		w.queueMoves(v)
	})
	return nil
}

// Warn makes a Warning on a VPA.
func (w *Writer) Warn(v *served.VPA, reason, message string) {
	w.Event(v, served.Event{Type: corev1.EventTypeWarning, Reason: reason, Message: message})
}

// announce makes the events of a status that has been written.
func (w *Writer) announce(v *served.VPA, events []served.Event) {
	for _, event := range events {
		if event.Condition == engine.RolledBack && event.Reason != engine.TrialFailed { // which has a series of its own
			w.Observer.RolledBack()
		}
		if event.Reason != TargetChanged || w.mayAnnounce(v) {
			w.Event(v, event)
		}
	}
}

// mayAnnounce is a token bucket in one value, which runs ahead by one interval with each event.
func (w *Writer) mayAnnounce(v *served.VPA) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	spent := w.announced[v]
	if earliest := w.Clock.Now().Add(-changeBurst * changeInterval); spent.Before(earliest) {
		spent = earliest
	}
	if v.Gone || w.Clock.Since(spent) < changeInterval {
		return false
	}
	w.announced[v] = spent.Add(changeInterval)
	return true
}
