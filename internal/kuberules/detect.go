package kuberules

import (
	"cmp"
	"path"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/rightsizer/rightsizer/internal/resource"
)

// detectRuntime reads a container's spec. A declared heap is the best evidence, then the program, the variables and the image.
func detectRuntime(spec *corev1.Container) Runtime {
	d := detector{env: spec.Env}
	// A runtime takes the last of a repeated option, and a JVM reads them in this order.
	d.readEnv(func(name string) bool { return name == "JAVA_TOOL_OPTIONS" || name == "NODE_OPTIONS" })
	d.readEnv(func(name string) bool { return name == "JDK_JAVA_OPTIONS" })
	d.readEnv(isScriptOptions)
	for _, text := range slices.Concat(spec.Command, spec.Args) {
		d.read(text, true)
	}
	d.readEnv(func(name string) bool { return name == "_JAVA_OPTIONS" })
	if len(spec.Command) > 0 && path.Base(spec.Command[0]) == "node" { // anywhere else the word is too common
		d.program = NodeJS
	}

	var byName RuntimeKind
	for i := range spec.Env {
		if kind := d.readVariable(&spec.Env[i]); byName == OtherRuntime || kind == BuildpackJVM {
			byName = kind
		}
	}
	jvm := JVM
	if byName == BuildpackJVM {
		jvm = BuildpackJVM
	}
	switch {
	case d.heap > 0:
		return Runtime{Kind: jvm, Heap: d.heap}
	case jvm == BuildpackJVM: // its -Xmx overrides any percentage
		return Runtime{Kind: jvm, Heap: d.initial, Grows: d.initial > 0}
	case d.percent > 0 && d.ram > 0:
		return Runtime{Kind: JVM, Heap: int64(float64(d.ram) * d.percent / 100)}
	case d.percent > 0 || d.initial > 0:
		return Runtime{Kind: JVM, Percent: float32(d.percent), Heap: d.initial, Grows: d.initial > 0}
	case d.other.Kind != OtherRuntime:
		return d.other
	}
	return Runtime{Kind: cmp.Or(d.program, byName, imageRuntime(spec.Image), servedRuntime(spec))}
}

// readVariable notes a heap that a variable declares, and returns the runtime that its name points to.
func (d *detector) readVariable(env *corev1.EnvVar) RuntimeKind {
	hasPrefix := func(prefixes ...string) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(env.Name, prefix) })
	}
	switch name := env.Name; {
	case name == "GOMEMLIMIT" && env.ValueFrom != nil && env.ValueFrom.ResourceFieldRef != nil:
		d.other = Runtime{Kind: Go, Percent: 100}
	case name == "GOMEMLIMIT":
		d.declare(Go, goSize(d.expand(env.Value)), 0)
	case hasPrefix("DOTNET_", "COMPlus_", "ASPNETCORE_"):
		// The runtime reads these numbers as hexadecimal.
		number, _ := strconv.ParseInt(strings.TrimPrefix(d.expand(env.Value), "0x"), 16, 51)
		if strings.HasSuffix(name, "_GCHeapHardLimit") {
			d.declare(DotNET, number, 0)
		} else if strings.HasSuffix(name, "_GCHeapHardLimitPercent") && d.other.Heap == 0 {
			d.declare(DotNET, 0, float64(number))
		}
		return DotNET
	case hasPrefix("BPL_") && !hasPrefix("BPL_DEBUG_", "BPL_DOTNET_"): // other languages' buildpacks have those too
		return BuildpackJVM
	case hasPrefix("JAVA_", "JVM_", "SPRING_") || strings.Contains(name, "_JAVA_OPT"):
		return JVM
	case name == "NODE_OPTIONS" || name == "NODE_ENV":
		return NodeJS
	}
	return OtherRuntime
}

// declare notes the heap of a runtime that is no JVM, in bytes or in percent of the limit, if that is a possible amount.
func (d *detector) declare(kind RuntimeKind, heap int64, percent float64) {
	if heap > 0 {
		d.other = Runtime{Kind: kind, Heap: heap}
	} else if percent > 0 && percent <= 100 {
		d.other = Runtime{Kind: kind, Percent: float32(percent)}
	}
}

// isScriptOptions matches the variables that start scripts pass on: JAVA_OPTS, ES_JAVA_OPTS, KAFKA_HEAP_OPTS, JVM_ARGS and the like.
func isScriptOptions(name string) bool {
	return name != "JAVA_TOOL_OPTIONS" && name != "JDK_JAVA_OPTIONS" &&
		(strings.Contains(name, "JAVA") || strings.Contains(name, "JVM") || strings.HasSuffix(name, "_OPTS") ||
			name == "REDIS_ARGS" || name == "REDIS_EXTRA_FLAGS" || name == "VALKEY_EXTRA_FLAGS")
}

type detector struct {
	env      []corev1.EnvVar
	program  RuntimeKind
	previous string  // word
	other    Runtime // declared for a runtime that is no JVM
	// What a JVM's options declare:
	heap, initial, ram int64
	percent            float64
}

func (d *detector) readEnv(match func(name string) bool) {
	for i := range d.env {
		if match(d.env[i].Name) {
			d.read(d.env[i].Value, false)
		}
	}
}

func (d *detector) read(text string, command bool) {
	for word := range strings.FieldsFuncSeq(d.expand(text), func(r rune) bool { return r <= ' ' || strings.ContainsRune(`"';&`, r) }) {
		if _, option, ok := strings.Cut(word, "--max"); ok { // also in NODE_OPTIONS=--max-old-space-size=512
			d.readMaximum(option)
		} else if _, option, ok := strings.Cut(word, "-X"); ok { // also in -J-Xmx1g and JAVA_OPTS=-Xmx1g
			d.readOption(option)
		} else if d.previous == "--maxmemory" {
			d.declare(Redis, redisSize(word), 0)
		} else if command && d.program == OtherRuntime {
			d.program = programRuntime(path.Base(word))
		}
		d.previous = word
	}
}

// readMaximum reads what follows --max in an option.
func (d *detector) readMaximum(option string) {
	switch name, value, _ := strings.Cut(option, "="); strings.ReplaceAll(name, "_", "-") {
	case "-old-space-size", "-heap-size":
		d.declare(NodeJS, jvmSize(value+"m"), 0)
	case "-old-space-size-percentage":
		percent, _ := strconv.ParseFloat(value, 64)
		d.declare(NodeJS, 0, percent)
	case "memory":
		d.declare(Redis, redisSize(value), 0)
	}
}

func (d *detector) readOption(option string) {
	name, value, ok := strings.Cut(option, "=")
	if !ok && len(option) > 2 {
		name, value = option[:2], option[2:]
	}
	switch name {
	case "mx", "X:MaxHeapSize":
		d.heap = jvmSize(value)
	case "ms", "X:InitialHeapSize":
		d.initial = jvmSize(value)
	case "X:MaxRAM":
		d.ram = jvmSize(value)
	case "X:MaxRAMPercentage", "X:MaxRAMFraction":
		n, err := strconv.ParseFloat(value, 64)
		if name == "X:MaxRAMFraction" {
			n = 100 / n
		}
		if err == nil && n > 0 && n <= 100 {
			d.percent = n
		}
	}
}

// expand fills in $(NAME), ${NAME} and $NAME from the literal variables, once.
func (d *detector) expand(text string) string {
	if !strings.Contains(text, "$") {
		return text
	}
	var out strings.Builder
	for {
		before, rest, found := strings.Cut(text, "$")
		out.WriteString(before)
		if !found || out.Len() > 1<<16 {
			return out.String()
		}
		name := strings.TrimLeft(rest, "({")
		text = strings.TrimLeftFunc(name, func(r rune) bool {
			return r == '_' || '0' <= r && r <= '9' || 'A' <= r && r <= 'Z' || 'a' <= r && r <= 'z'
		})
		bracketed := len(name) < len(rest)
		name = name[:len(name)-len(text)]
		if bracketed && text != "" {
			text = text[1:]
		}
		if i := slices.IndexFunc(d.env, func(env corev1.EnvVar) bool { return env.Name == name }); i >= 0 {
			out.WriteString(d.env[i].Value)
		}
	}
}

// jvmSize reads 512m, 2G or plain bytes. It returns 0 for anything else.
func jvmSize(text string) int64 {
	shift := 0
	if text != "" {
		if unit := strings.IndexByte("kmgt", text[len(text)-1]|0x20); unit >= 0 {
			text, shift = text[:len(text)-1], 10*(unit+1)
		}
	}
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || n < 0 || n > resource.MaxAmount>>shift {
		return 0
	}
	return n << shift
}

// goSize reads 900MiB, 1024B or plain bytes. It returns 0 for anything else, such as "off".
func goSize(text string) int64 {
	if number, ok := strings.CutSuffix(text, "iB"); ok {
		return jvmSize(number)
	}
	if text = strings.TrimSuffix(text, "B"); strings.Trim(text, "0123456789") != "" {
		return 0
	}
	return jvmSize(text)
}

// redisSize reads 3gb, 512MB or plain bytes. Redis takes 3g for decimal, which this reads as a little more.
func redisSize(text string) int64 {
	return jvmSize(strings.TrimSuffix(strings.ToLower(text), "b"))
}

func programRuntime(name string) RuntimeKind {
	switch strings.TrimRight(name, "0123456789.") {
	case "java", "catalina.sh":
		return JVM
	case "nodejs", "npm", "npx", "pnpm":
		return NodeJS
	case "dotnet":
		return DotNET
	}
	switch path.Ext(name) {
	case ".jar":
		return JVM
	case ".js", ".mjs", ".cjs":
		return NodeJS
	}
	return OtherRuntime
}

// servedRuntime knows a JVM by Spring Boot's health checks, or by a port for JMX.
func servedRuntime(spec *corev1.Container) RuntimeKind {
	actuator := func(p *corev1.Probe) bool {
		return p != nil && p.HTTPGet != nil && strings.Contains(p.HTTPGet.Path, "/actuator/")
	}
	jmx := func(p corev1.ContainerPort) bool { return strings.Contains(p.Name, "jmx") }
	if actuator(spec.LivenessProbe) || actuator(spec.ReadinessProbe) || actuator(spec.StartupProbe) || slices.ContainsFunc(spec.Ports, jmx) {
		return JVM
	}
	return OtherRuntime
}

// imageRuntime looks at the words of an image's last path element and tag, as in eclipse-temurin:21-jre.
func imageRuntime(image string) RuntimeKind {
	image, _, _ = strings.Cut(image, "@")
	directory, image := path.Split(image)
	// Only the official image: many that run on each node are named so too.
	if name, _, _ := strings.Cut(image, ":"); name == "node" && (directory == "" || path.Base(directory) == "library") {
		return NodeJS
	}
	for word := range strings.FieldsFuncSeq(image, func(r rune) bool { return r < 'a' || r > 'z' }) {
		switch word {
		case "java", "jdk", "jre", "openjdk", "temurin", "corretto", "amazoncorretto", "tomcat", "jetty", "wildfly":
			return JVM
		case "nodejs":
			return NodeJS
		case "dotnet", "aspnet":
			return DotNET
		}
	}
	return OtherRuntime
}
