package settings

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/prometheus/common/model"

	"github.com/rightsizer/rightsizer/internal/resource"
	"github.com/rightsizer/rightsizer/internal/schedule"
)

//go:generate go test -run TestReferencePageIsCurrent -update

// Setting describes one sizing flag, which is also an annotation on a VPA, a workload or a namespace.
type Setting struct {
	Name    string
	Type    string // float, int, duration, quantity, bool or string
	Default string // empty if it has no value unless given
	Help    string
	// AnnotationOnly says that there is no flag of this name.
	AnnotationOnly bool
	// Common says that many users need it. Help and the manual list those first.
	Common bool

	alsoSets []string
	set      func(r *rule, text string) error
}

// Table lists every setting, in the order in which they are applied.
func Table() []Setting {
	return []Setting{
		define("target-memory-percentile", "0.99", number(0, 1), func(r *rule, v float64) { r.Memory.Percentile = v },
			"Percentile of all working-set samples on which the memory target is based."),
		define("target-cpu-percentile", "0.9", number(0, 1), func(r *rule, v float64) { r.CPU.Percentile = v },
			"Percentile of CPU usage on which the CPU target is based.").common(),
		define("recommendation-margin-fraction", "", number(0, 100), func(r *rule, v float64) { r.CPU.Margin, r.Memory.Margin = v, v },
			"Sets both cpu-margin-fraction and memory-margin-fraction. Either of those, given beside it, wins.",
		).standsFor("cpu-margin-fraction", "memory-margin-fraction"),
		define("memory-margin-fraction", "0.2", number(0, 100), func(r *rule, v float64) { r.Memory.Margin = v },
			"Headroom added to the memory percentile.").common(),
		define("cpu-margin-fraction", "0", number(0, 100), func(r *rule, v float64) { r.CPU.Margin = v },
			"Headroom added to the CPU percentile.").common(),
		define("memory-histogram-decay-half-life", "48h", duration(time.Second), func(r *rule, v int64) { r.Memory.HalfLife = v },
			"Time in which a memory sample loses half of its weight."),
		define("cpu-histogram-decay-half-life", "48h", duration(time.Second), func(r *rule, v int64) { r.CPU.HalfLife = v },
			"Time in which a CPU sample loses half of its weight."),

		define("memory-peak-guard", "true", boolean(), func(r *rule, v bool) { r.PeakGuard = v },
			"Keep the memory target above the highest sample of the peak window. Turn it off only where the limit is well above the request."),
		define("memory-peak-margin-fraction", "0.06", number(0, 100), func(r *rule, v float64) { r.PeakMargin = v },
			"Least headroom above the highest sample of the peak window."),
		define("memory-spike-headroom", "300Mi", quantity(maxMemory), func(r *rule, v float64) { r.SpikeHeadroom = v },
			"A spike gets as much headroom again as it rose above p90 of usage, up to this much."),
		define("memory-aggregation-interval", "24h", duration(time.Second), func(r *rule, v int64) { r.interval = v },
			"Multiplied by memory-aggregation-interval-count, the peak window: how long a peak or an OOM kill counts."),
		define("memory-aggregation-interval-count", "14", integer(1, maxIntervals), func(r *rule, v int64) { r.intervals = v },
			"Number of intervals in the peak window.").common(),
		define("oom-bump-up-ratio", "1.2", number(1, 100), func(r *rule, v float64) { r.BumpRatio = v },
			"After an OOM kill, memory stays this many times above the level of the kill for the peak window. "+
				"1, with oom-min-bump-up-bytes=0, ignores kills."),
		define("oom-min-bump-up-bytes", "100Mi", quantity(maxMemory), func(r *rule, v float64) { r.MinBump = v },
			"After an OOM kill, memory stays at least this far above the level of the kill."),
		define("memory-growth-cap", "true", boolean(), func(r *rule, v bool) { r.GrowthCap = v },
			"Keep the memory target under the ceiling: twice the declared or proven size, and more after OOM kills. A maxAllowed replaces it."),

		define("warm-up", "24h", duration(0), func(r *rule, v int64) { r.WarmUpSeconds = v },
			"Hours that must hold a sample before a request may shrink. 0s turns warm-up off.").common(),
		define("never-shrink", "false", resources(), func(r *rule, v [2]bool) { r.CPU.NeverShrink, r.Memory.NeverShrink = v[0], v[1] },
			"Never go below the present request or an earlier target: true, false, cpu or memory.").common(),
		define("require-way-back", "true", boolean(), func(r *rule, v bool) { r.RequireWayBack = v },
			"Lower a limit below the declared one only where rightsizer or the updater can raise it again."),
		define("ignore-hpa", "false", boolean(), func(r *rule, v bool) { r.ignoreHPA = v },
			"Size a resource even though a HorizontalPodAutoscaler scales on its utilisation."),
		define("limits", "", oneOf(Guaranteed, Template, Ratio), func(r *rule, v Limits) { r.Limits = v },
			"What becomes of limits: guaranteed, template or ratio. Without it, created VPAs and patches are guaranteed, and your own VPAs ratio.").common(),
		define("hpa-policy", "leave", oneOf("leave", "fit"), func(r *rule, v string) { r.fitHPA = v == "fit" },
			"For a resource that a HorizontalPodAutoscaler scales on: leave its request alone, or fit it so that the HPA keeps its room.").common(),

		define("max-shrink-per-day", "1", number(0, 1), func(r *rule, v float64) { r.maxShrink = v },
			"Most that a target may shrink in a day, as a fraction such as 0.25.").common(),
		define("shrink-window", "always", syntax[schedule.Window]{"schedule", schedule.Parse},
			func(r *rule, v schedule.Window) { r.shrinkWindow = v },
			"When a target may shrink: a cron schedule, a length and a time zone, such as '0 2 * * 1-5 for 3h in Europe/Berlin'.").common(),
		define("pin", "none", oneOf(PinNone, PinCurrent, PinDeclared), func(r *rule, v Pin) { r.pin = v },
			"Hold the target at the current size or at the declared one, that of the template: none, current or declared.").common(),
		define(resetSetting, "", syntax[Reset]{"time", parseReset}, (*rule).addReset,
			"Forget the history before this time, or the peaks and kills between two times, SINCE/UNTIL. The command reset writes it.").withoutFlag(),

		define("min-allowed-cpu", "", quantity(maxCPU/1000), func(r *rule, v float64) { r.minAllowed.CPU = resource.Ceil(v * 1000) },
			"As the VPA's minAllowed for CPU. An annotation only.").common().withoutFlag(),
		define("min-allowed-memory", "", quantity(maxMemory), func(r *rule, v float64) { r.minAllowed.Memory = resource.Ceil(v) },
			"As the VPA's minAllowed for memory. An annotation only.").common().withoutFlag(),
		define("max-allowed-cpu", "", quantity(maxCPU/1000), func(r *rule, v float64) { r.maxAllowed.CPU = resource.Ceil(v * 1000) },
			"As the VPA's maxAllowed for CPU. An annotation only.").common().withoutFlag(),
		define("max-allowed-memory", "", memoryCap(), func(r *rule, v float64) { r.maxAllowed.Memory = resource.Ceil(v) },
			"As the VPA's maxAllowed for memory, so it replaces the ceiling. An annotation only.").common().withoutFlag(),

		define("pod-recommendation-min-cpu-millicores", "10", number(0, maxCPU), func(r *rule, v float64) { r.CPU.PodFloor = v },
			"Least CPU for a pod, shared equally among its containers."),
		define("pod-recommendation-min-memory-mb", "100", number(0, maxMemory/mi), func(r *rule, v float64) { r.Memory.PodFloor = v * mi },
			"Least memory for a pod in Mi, shared equally among its containers. Each gets 16Mi at least."),
		define("container-recommendation-max-allowed-cpu", "", quantity(1e9), func(r *rule, v float64) { r.CPU.most = resource.Ceil(v * 1000) },
			"Most CPU for a container whose VPA has no maxAllowed for it."),
		define("container-recommendation-max-allowed-memory", "", quantity(1e18), func(r *rule, v float64) { r.Memory.most = resource.Ceil(v) },
			"Most memory for a container whose VPA has no maxAllowed for it."),
		define("round-cpu-millicores", "1", integer(0, maxCPU), func(r *rule, v int64) { r.CPU.Step = max(v, 1) },
			"Round CPU up to a multiple of this."),
		define("round-memory-bytes", "1", integer(0, maxMemory), func(r *rule, v int64) {
			if r.Memory.Step = v; v == 0 || mi%v == 0 {
				r.Memory.Step = mi
			}
		}, "Round memory up to a multiple of this. Whole Mi are used wherever they are such a multiple."),
		define("cpu-integer-post-processor-enabled", "false", boolean(), func(r *rule, v bool) { r.integerCPU = v },
			"Round CPU up to whole cores where the VPA has the annotation vpa-post-processor.kubernetes.io/CONTAINER_integerCPU=true."),

		define("recommendation-lower-bound-cpu-percentile", "0.5", number(0, 1), func(r *rule, v float64) { r.CPULowerPercentile = v },
			"Percentile on which CPU's lowerBound is based."),
		define("recommendation-upper-bound-cpu-percentile", "0.95", number(0, 1), func(r *rule, v float64) { r.CPU.UpperPercentile = v },
			"Percentile on which CPU's upperBound is based."),
		define("recommendation-upper-bound-memory-percentile", "0.95", number(0, 1), func(r *rule, v float64) { r.Memory.UpperPercentile = v },
			"Percentile on which memory's upperBound is based."),
		define("confidence-interval-cpu", "24h", duration(0), func(r *rule, v int64) { r.CPU.Confidence = v },
			"CPU's bounds are wider the shorter the history is, measured in this interval."),
		define("confidence-interval-memory", "24h", duration(0), func(r *rule, v int64) { r.Memory.Confidence = v },
			"Memory's upperBound is higher the shorter the history is, measured in this interval."),
		define("recommendation-lower-bound-memory-percentile", "0.5", number(0, 1), func(*rule, float64) {},
			"No effect: memory's lowerBound follows the target, so that a rising peak resizes a pod before it is killed."),
		define("humanize-memory", "false", boolean(), func(*rule, bool) {},
			"No effect: memory is published in whole Mi, which is readable already."),
	}
}

// syntax is a type of value and its parser.
type syntax[T any] struct {
	name  string
	parse func(string) (T, error)
}

func (s Setting) standsFor(names ...string) Setting {
	s.alsoSets = names
	return s
}

func (s Setting) common() Setting {
	s.Common = true
	return s
}

func (s Setting) withoutFlag() Setting {
	s.AnnotationOnly = true
	return s
}

const maxValueLength = 128

func define[T any](name, standard string, s syntax[T], assign func(*rule, T), help string) Setting {
	return Setting{Name: name, Type: s.name, Default: standard, Help: help, set: func(r *rule, text string) error {
		if len(text) > maxValueLength {
			return fmt.Errorf("want at most %d characters", maxValueLength)
		}
		v, err := s.parse(text)
		if err == nil {
			assign(r, v)
		}
		return err
	}}
}

func number(least, most float64) syntax[float64] {
	return syntax[float64]{"float", func(text string) (float64, error) {
		if v, err := strconv.ParseFloat(text, 64); err == nil && v >= least && v <= most {
			return v, nil
		}
		return 0, fmt.Errorf("want a number from %.0f to %.0f", least, most)
	}}
}

func integer(least, most int64) syntax[int64] {
	return syntax[int64]{"int", func(text string) (int64, error) {
		if v, err := strconv.ParseInt(text, 0, 64); err == nil && v >= least && v <= most {
			return v, nil
		}
		return 0, fmt.Errorf("want a whole number from %d to %d", least, most)
	}}
}

// duration gives seconds. It takes Go's syntax, and Prometheus' for days and weeks.
func duration(least time.Duration) syntax[int64] {
	const most = maxWindow * time.Second
	return syntax[int64]{"duration", func(text string) (int64, error) {
		d, err := resource.ParseDuration(text)
		if err != nil || d < least || d > most {
			return 0, fmt.Errorf("want a duration such as 36h or 7d, from %v to %v", least, model.Duration(most))
		}
		return int64(d / time.Second), nil
	}}
}

func quantity(most float64) syntax[float64] {
	return syntax[float64]{"quantity", func(text string) (float64, error) {
		v, err := resource.ParseFloat(text)
		if err == nil && v >= 0 && v <= most {
			return v, nil
		}
		return 0, fmt.Errorf("want a quantity such as 500m, 2 or 100Mi, from 0 to %.3g", most)
	}}
}

// memoryCap refuses a cap that no container could start under, as "512" or "512m" for 512Mi would be. Zero is no cap.
func memoryCap() syntax[float64] {
	s := quantity(maxMemory)
	return syntax[float64]{s.name, func(text string) (float64, error) {
		v, err := s.parse(text)
		if v > 0 && v < mi {
			return 0, errors.New("want a size with its unit, such as 512Mi or 2Gi")
		}
		return v, err
	}}
}

func oneOf[T ~string](values ...T) syntax[T] {
	return syntax[T]{"string", func(text string) (T, error) {
		if i := slices.Index(values, T(text)); i >= 0 {
			return values[i], nil
		}
		return "", fmt.Errorf("want one of %v", values)
	}}
}

func boolean() syntax[bool] {
	return syntax[bool]{"bool", func(text string) (bool, error) {
		v, err := strconv.ParseBool(text)
		if err != nil {
			return false, errors.New("want true or false")
		}
		return v, nil
	}}
}

// resources is a switch for CPU and one for memory.
func resources() syntax[[2]bool] {
	return syntax[[2]bool]{"string", func(text string) ([2]bool, error) {
		both, err := strconv.ParseBool(text)
		if err != nil && text != "cpu" && text != "memory" {
			return [2]bool{}, errors.New("want true, false, cpu or memory")
		}
		return [2]bool{both || text == "cpu", both || text == "memory"}, nil
	}}
}
