package kuberules

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func runtimeOf(image, command string, env ...string) Runtime {
	c := corev1.Container{Image: image, Command: []string{"sh", "-c"}, Args: []string{command}}
	for _, pair := range env {
		name, value, literal := strings.Cut(pair, "=")
		c.Env = append(c.Env, corev1.EnvVar{Name: name, Value: value})
		if !literal {
			c.Env[len(c.Env)-1].ValueFrom = &corev1.EnvVarSource{ResourceFieldRef: &corev1.ResourceFieldSelector{Resource: "limits.memory"}}
		}
	}
	return detectRuntime(&c)
}

func TestDetectRuntime(t *testing.T) {
	check := func(name string, got, want Runtime) {
		if got != want {
			t.Errorf("%s: got %+v, want %+v", name, got, want)
		}
	}
	heap := func(size int64) Runtime { return Runtime{Kind: JVM, Heap: size * mi} }
	check("in a shell line", runtimeOf("", "exec java -Xmx2g -jar app.jar"), heap(2048))
	check("the last wins", runtimeOf("", "java -Xmx2g -Xmx512M"), heap(512))
	check("the long name, in bytes", runtimeOf("", "java -XX:MaxHeapSize=1073741824"), heap(1024))
	check("quoted in an assignment", runtimeOf("", `JAVA_OPTS="-Xms1g -Xmx3G" ./start`), heap(3072))
	check("a script's variable", runtimeOf("", "", "KAFKA_HEAP_OPTS=-Xmx1g"), heap(1024))
	check("the command beats JAVA_TOOL_OPTIONS", runtimeOf("", "java -Xmx1g", "JAVA_TOOL_OPTIONS=-Xmx4g"), heap(1024))
	check("_JAVA_OPTIONS beats the command", runtimeOf("", "java -Xmx1g", "_JAVA_OPTIONS=-Xmx4g"), heap(4096))
	check("variables are filled in", runtimeOf("", "java -Xmx$(HEAP)m", "HEAP=768"), heap(768))
	check("and a shell's", runtimeOf("", "java $FLAGS -jar a.jar", "FLAGS=-Xmx1g"), heap(1024))
	check("-Xmx beats a percentage", runtimeOf("", "java -Xmx1g -XX:MaxRAMPercentage=75"), heap(1024))
	check("a percentage of MaxRAM", runtimeOf("", "java -XX:MaxRAM=2g -XX:MaxRAMPercentage=50"), heap(1024))
	check("-Xms alone", runtimeOf("", "java -Xms1g"), Runtime{Kind: JVM, Heap: 1024 * mi, Grows: true})
	check("a percentage", runtimeOf("", "", "JDK_JAVA_OPTIONS=-XX:MaxRAMPercentage=75.0"), Runtime{Kind: JVM, Percent: 75})
	check("a fraction", runtimeOf("", "java -XX:MaxRAMFraction=2"), Runtime{Kind: JVM, Percent: 50})
	check("nonsense", runtimeOf("", "java -Xmx99999999999t -XX:MaxRAMPercentage=NaN"), Runtime{Kind: JVM})
	check("a JVM's image", runtimeOf("example.test/eclipse-temurin:21-jre", ""), Runtime{Kind: JVM})
	check("Spring's variable", runtimeOf("", "", "SPRING_PROFILES_ACTIVE=prod"), Runtime{Kind: JVM})
	health := &corev1.Probe{ProbeHandler: corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: "/actuator/health"}}}
	check("Spring's health check", detectRuntime(&corev1.Container{ReadinessProbe: health}), Runtime{Kind: JVM})
	check("a port for JMX", detectRuntime(&corev1.Container{Ports: []corev1.ContainerPort{{Name: "tcp-jmx"}}}), Runtime{Kind: JVM})
	check("JavaScript is not Java", runtimeOf("java/javascript-app:1", "curl -XPOST host"), Runtime{})
	check("Python sizes nothing", runtimeOf("python:3", "/usr/bin/python3.12 -X dev"), Runtime{})
	check("a buildpack", runtimeOf("", "", "JAVA_OPTS=-Dx", "BPL_JVM_THREAD_COUNT=50"), Runtime{Kind: BuildpackJVM})
	check("a buildpack with -Xmx", runtimeOf("", "", "BPL_JVM_HEAD_ROOM=5", "JAVA_TOOL_OPTIONS=-Xmx1g"),
		Runtime{Kind: BuildpackJVM, Heap: 1024 * mi})
	check("Node's option", runtimeOf("", "node --max-old-space-size=3072 app"), Runtime{Kind: NodeJS, Heap: 3072 * mi})
	check("in its variable", runtimeOf("", "", "NODE_OPTIONS=--trace-gc --max_old_space_size=512"), Runtime{Kind: NodeJS, Heap: 512 * mi})
	check("as a share", runtimeOf("", "node --max-old-space-size-percentage=80"), Runtime{Kind: NodeJS, Percent: 80})
	check("Node's script", runtimeOf("", "node dist/main.js"), Runtime{Kind: NodeJS})
	check("Node's image", runtimeOf("example.test/library/node:22", ""), Runtime{Kind: NodeJS})
	check("a node's agent is not Node", runtimeOf("example.test/calico/node:3", "driver node --v=2", "NODE_NAME=a"), Runtime{})
	check(".NET's command", runtimeOf("", "dotnet App.dll"), Runtime{Kind: DotNET})
	check(".NET's variable", runtimeOf("", "", "ASPNETCORE_URLS=x"), Runtime{Kind: DotNET})
	check(".NET's hard limit", runtimeOf("", "", "DOTNET_GCHeapHardLimit=0x40000000"), Runtime{Kind: DotNET, Heap: 1024 * mi})
	check(".NET's percentage is hexadecimal", runtimeOf("", "", "DOTNET_GCHeapHardLimitPercent=32"), Runtime{Kind: DotNET, Percent: 50})
	check("Redis", runtimeOf("", "redis-server --maxmemory 3gb --maxmemory-policy allkeys-lru"), Runtime{Kind: Redis, Heap: 3072 * mi})
	check("Redis in separate arguments", detectRuntime(&corev1.Container{Args: []string{"--maxmemory", "512MB"}}),
		Runtime{Kind: Redis, Heap: 512 * mi})
	check("Redis without a bound", runtimeOf("redis:7", "redis-server --maxmemory 0"), Runtime{})
	check("GOMEMLIMIT", runtimeOf("", "", "GOMEMLIMIT=900MiB"), Runtime{Kind: Go, Heap: 900 * mi})
	check("GOMEMLIMIT off", runtimeOf("", "", "GOMEMLIMIT=off"), Runtime{})
	check("GOMEMLIMIT from the limit", runtimeOf("", "", "GOMEMLIMIT"), Runtime{Kind: Go, Percent: 100})
}

func FuzzDetectRuntime(f *testing.F) {
	f.Add("java -Xmx$(A) -XX:MaxRAMPercentage=75 ${", "A=2g")
	f.Add("", "GOMEMLIMIT=1GiB")
	f.Fuzz(func(t *testing.T, command, env string) {
		r := runtimeOf(command, command, env)
		if r.Heap < 0 || r.Footprint() < r.Heap || !(r.Percent >= 0 && r.Percent <= 100) {
			t.Errorf("got %+v", r)
		}
	})
}
